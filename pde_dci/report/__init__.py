"""Tables, plots and checks as data, and their rendering to the terminal, files and HTML."""

from pde_dci.report.content import Attachment, Check, Panel, Plot, Series, Table
from pde_dci.report.heatmap import Heatmap
from pde_dci.report.report import Report

__all__ = ["Attachment", "Check", "Heatmap", "Panel", "Plot", "Report", "Series", "Table"]
