"""Errors whose message tells a user all there is to know. The command prints them as one line."""

__all__ = ["DivergedError", "GatedJaxError", "InputError", "RunError"]


class GatedJaxError(Exception):
    """The base of the errors below."""


class InputError(GatedJaxError, ValueError):
    """A file or a setting cannot be used as given."""


class RunError(GatedJaxError):
    """A run's folder cannot be opened, written or resumed."""


class DivergedError(GatedJaxError, FloatingPointError):
    """Training stopped because its loss or its state was no longer finite. `params` has any weights that it kept."""

    params: object = None
