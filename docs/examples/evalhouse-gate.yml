# For .github/workflows/. It gates each pull request, and promotes each commit of main that passes.
name: Evalhouse

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

# Commits of main take turns, so that they are promoted in order.
concurrency:
  group: evalhouse-${{ github.ref }}

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the app and Evalhouse
        run: pip install -r requirements.txt
      - name: Write the connection
        env:
          CONNECTIONS: ${{ secrets.SNOWFLAKE_CONNECTIONS }}
          PRIVATE_KEY: ${{ secrets.SNOWFLAKE_PRIVATE_KEY }}
        run: |
          umask 077
          mkdir -p ~/.snowflake
          printf '%s\n' "$PRIVATE_KEY" > ~/.snowflake/key.p8
          printf '%s\nprivate_key_file = "%s"\n' "$CONNECTIONS" ~/.snowflake/key.p8 > ~/.snowflake/connections.toml
      - name: Evaluate
        run: |
          flags=(--connection ci --app-version "$GITHUB_SHA" --markdown gate.md)
          if [ "$GITHUB_EVENT_NAME" = push ]; then flags+=(--promote released); fi
          evalhouse evaluate "${flags[@]}"
      - name: Show the verdict
        if: always() && hashFiles('gate.md') != ''
        run: cat gate.md >> "$GITHUB_STEP_SUMMARY"
