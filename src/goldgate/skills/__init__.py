"""Measure whether a skill makes an agent better."""

from goldgate.skills.experiment import evaluate_skill
from goldgate.skills.report import SkillReport
from goldgate.skills.templates import CATEGORIES, TEMPLATE_TYPES, render_template

__all__ = ["CATEGORIES", "TEMPLATE_TYPES", "SkillReport", "evaluate_skill", "render_template"]
