"""Results for people to look at: the Streamlit viewer, the HTML report, and what notebooks and terminals show.

All of them draw with the macros in `templates/`. Only `pages/` and `server` need Streamlit.
"""
