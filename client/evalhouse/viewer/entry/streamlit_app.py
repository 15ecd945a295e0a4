"""The script that Streamlit runs, under `evalhouse ui` and in Snowsight."""

from evalhouse.viewer.pages.main import draw

draw()
