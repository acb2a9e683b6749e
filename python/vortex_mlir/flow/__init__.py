"""Flows: rules that summarise a page when it fills, and score pages at each decode step."""

from . import algorithms, baselines, registry
from .flow import vFlow, vFlowMLA
from .loader import build_vflow
from .registry import register

__all__ = ["algorithms", "baselines", "build_vflow", "register", "registry", "vFlow", "vFlowMLA"]
