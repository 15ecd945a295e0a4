"""The migration that adds newer models to JUDGE_PRICES."""

from evalhouse_deploy import migrations


def test_new_prices_leave_the_users_rows_and_deletions_alone(embedded):
    embedded.query("DELETE FROM MIGRATIONS WHERE VERSION = 12")
    embedded.query("DELETE FROM JUDGE_PRICES WHERE MODEL LIKE 'openai-gpt-5.%' OR MODEL = 'mistral-large2'")
    embedded.query("INSERT INTO JUDGE_PRICES VALUES ('OpenAI-GPT-5.2', 9, 9)")

    migrations.migrate(embedded.session, embedded.home)

    prices = embedded.query("SELECT LOWER(MODEL) AS MODEL, PROMPT_CREDITS FROM JUDGE_PRICES").set_index("MODEL")
    assert prices.index.is_unique
    assert list(prices.PROMPT_CREDITS[["openai-gpt-5.2", "openai-gpt-5.4"]]) == [9, 1.38]
    assert "mistral-large2" not in prices.index
