"""The script that Streamlit runs, under `evalhouse ui` and in Snowsight."""

from evalhouse.viewer.navigation import draw

draw()
