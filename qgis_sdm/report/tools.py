"""The pages of the tools that evaluate one model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ..core.feedback import Feedback
from ..evaluate.performance import DetailedScores
from ..model.model import Model
from .page import Block, Bullets, Caution, Facts, Page, Section
from .scores import aicc_paragraph, confusion_table, headline, roc_figure, score_table


def tool_page(title: str, model: Model, blocks: Sequence[Block], feedback: Feedback) -> Page:
    """The run's warnings come first, and its notes last."""
    sections = [Section("", [*map(Caution, feedback.warnings), *blocks])]
    if feedback.notes:
        sections.append(Section("Notes", [Bullets(feedback.notes)]))
    return Page(title, sections, f"{model.name}: {model.method.label}")


def evaluation_page(model: Model, evaluation: DetailedScores, summary: str, aicc: float, feedback: Feedback) -> Page:
    """Where the `summary` is a warning, it comes before the others."""
    feedback = replace(feedback, warnings=sorted(feedback.warnings, key=lambda warning: warning != summary))
    blocks: list[Block] = [Facts(headline(evaluation.summaries[-1])), score_table(evaluation), roc_figure(evaluation)]
    blocks += [confusion_table(evaluation, each) for each in reversed(evaluation.summaries) if each.cuts]
    if not math.isnan(aicc):
        blocks.append(aicc_paragraph(model, aicc))
    return tool_page("Evaluation", model, blocks, feedback)
