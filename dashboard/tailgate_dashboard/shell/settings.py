"""Streamlit's configuration, which overrides any config.toml of the user's."""

from streamlit import net_util
from streamlit.web.bootstrap import load_config_options

_OPTIONS = {
    "global.developmentMode": False,
    "global.disableWidgetStateDuplicationWarning": True,
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.disableDataExport": True,  # Streamlit's own CSV leaves formulas live
    "logger.level": "warning",
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,  # a full collection after every page would stall ingest
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "theme.font": "sans-serif",  # the fonts that Streamlit ships
    "theme.headingFont": "sans-serif",
    "theme.codeFont": "monospace",
    "theme.baseFontSize": 15,
    "theme.baseRadius": "6px",
    "theme.linkUnderline": False,
    "theme.showWidgetBorder": True,
    "theme.light.primaryColor": "#2f5fd0",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f5f6f8",
    "theme.light.textColor": "#1b2230",
    "theme.light.borderColor": "#dde1e7",
    "theme.dark.primaryColor": "#5b86ea",
    "theme.dark.backgroundColor": "#11151c",
    "theme.dark.secondaryBackgroundColor": "#1b212b",
    "theme.dark.textColor": "#e4e8ef",
    "theme.dark.borderColor": "#303846",
}


def configure() -> None:
    load_config_options(_OPTIONS)
    # To judge a foreign Origin header, Streamlit would ask a public service for our address.
    vars(net_util).update(get_external_ip=lambda: None, get_internal_ip=lambda: None)
