"""HTML and charts from plain values. Nothing here calls Streamlit, so reports can share it."""
