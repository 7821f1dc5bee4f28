"""The HTML report: one file, drawn with the dashboard's pieces and without Streamlit."""
