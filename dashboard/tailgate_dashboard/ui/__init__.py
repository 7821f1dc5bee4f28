"""HTML that several pages, or the report, share. Nothing here calls Streamlit."""

from tailgate_dashboard.ui.bars import bar_marks, share_bar, stretch
from tailgate_dashboard.ui.blocks import (
    as_sentence,
    figures,
    footnote,
    page_title,
    show_fraction,
    show_share,
    show_width,
    simulated_chip,
    tabs,
)
from tailgate_dashboard.ui.board import board
from tailgate_dashboard.ui.breakdown import (
    Part,
    leading,
    request_parts,
    stack,
    stacked_breakdown,
    stacked_means,
)
from tailgate_dashboard.ui.budget_tables import (
    overrun_sentence,
    own_budgets,
    ranked_steps,
    step_budgets,
)
from tailgate_dashboard.ui.comparisons import comparison_table, proof
from tailgate_dashboard.ui.findings import card, finding_cards, finding_tabs, open_first
from tailgate_dashboard.ui.flame import change_table, flame_graph, frame_in_words, path_table
from tailgate_dashboard.ui.groups import (
    contrast,
    group_table,
    slope_sentence,
    traits_sentence,
    traits_table,
)
from tailgate_dashboard.ui.stacks import sampled_stacks, stacks_heading
from tailgate_dashboard.ui.steps import Palette, estimate_mark
from tailgate_dashboard.ui.tables import Cell, Cells, commands, name_cell, table
from tailgate_dashboard.ui.verdicts import (
    BAR_KEY,
    action_chip,
    against_ceiling,
    budget_chip,
    remark,
    verdict_chip,
    verdict_mark,
)
from tailgate_dashboard.ui.waterfall import (
    cut,
    duration_budgets,
    most_important,
    status_chip,
    waterfall_chart,
)
