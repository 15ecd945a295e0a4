"""The Streamlit app. Streamlit reads labels as Markdown, so stored text is shown only through `controls.show`."""
