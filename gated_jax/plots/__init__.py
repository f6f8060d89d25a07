"""Figures, and an HTML report. Each plot returns a Matplotlib figure: `savefig` it, or let a notebook show it."""

from gated_jax.plots.agreement import moments, principal_components
from gated_jax.plots.contacts import contact_map
from gated_jax.plots.curves import comparison, forecasts, learning_curves, traces
from gated_jax.plots.images import filters, image_grid, image_rows
from gated_jax.plots.logos import motifs
from gated_jax.plots.memory import attention, machine_trace
from gated_jax.plots.page import report
from gated_jax.plots.ranks import ranks_by_relation
from gated_jax.plots.relations import analogies, filter_pairs, flow, flow_fields
from gated_jax.plots.samples import generated
from gated_jax.plots.skeletons import skeleton_animation
from gated_jax.plots.spectra import eigenvectors
from gated_jax.plots.style import image_shape
from gated_jax.plots.tables import clusters, confusion, correlations, marginals

__all__ = [
    "analogies",
    "attention",
    "clusters",
    "comparison",
    "confusion",
    "contact_map",
    "correlations",
    "eigenvectors",
    "filter_pairs",
    "filters",
    "flow",
    "flow_fields",
    "forecasts",
    "generated",
    "image_grid",
    "image_rows",
    "image_shape",
    "learning_curves",
    "machine_trace",
    "marginals",
    "moments",
    "motifs",
    "principal_components",
    "ranks_by_relation",
    "report",
    "skeleton_animation",
    "traces",
]
