# What the viewer needs in Snowsight. The pages must keep to what this older Streamlit offers.
name: evalhouse_viewer
channels: [snowflake]
dependencies:
  - python=3.11
  - streamlit=1.52.2
  - jinja2
  - pandas
  - pyarrow
  - pydantic=2.*
  - rich
  - snowflake-snowpark-python
  - tenacity
