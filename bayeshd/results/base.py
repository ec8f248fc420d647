"""The behaviour that all results share."""

from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, dataclass_transform

import numpy as np

from bayeshd.display.page import Page
from bayeshd.io.files import write_text


class ConvergenceWarning(UserWarning):
    """A fit or a sampler stopped before its answer could be trusted."""


class Sized:
    """n and p, for a result that has a `shape`."""

    shape: Any

    @property
    def n(self) -> int:
        return self.shape.n

    @property
    def p(self) -> int:
        return self.shape.p


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class Result:
    """A frozen record that shows itself. A subclass declares its fields and writes `_page`."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            if isinstance(value := getattr(self, field.name), np.ndarray):
                view = value.view()
                view.flags.writeable = False
                object.__setattr__(self, field.name, view)

    def _page(self) -> Page:
        raise NotImplementedError

    def _full_page(self) -> Page:
        """The report may hold more than a notebook should wait for."""
        return self._page()

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def to_html(self, path: str | PathLike[str] | None = None) -> str | None:
        """Write a self-contained report with figures to `path`, or return it if there is none."""
        html = self._full_page().html(report=True)
        if path is None:
            return html
        write_text(path, html)
        return None
