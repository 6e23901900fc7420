"""Make Typer's flags from the declarations in options.py, and Python's keywords from what was typed."""

from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any, get_origin

import typer

from workbench.common.errors import InputError
from workbench.common.signatures import show_keywords
from workbench.common.value_checks import Check, OneOf, Probability, WholeNumber
from workbench.options import DeclaredOption, Option, Options, Output, Request, declared_options

_BY_KEYWORD = {declared.keyword: declared for declared in declared_options(Request, Options, Output)}


def flag_of(keyword: str) -> object:
    """Return the annotation that gives a command's own parameter the flag of a declared option."""
    option = _BY_KEYWORD[keyword].option
    return typer.Option(option.flag, metavar=option.metavar, help=option.help)


def with_flags[F: Callable[..., None]](*owners: type[Options | Request | Output]) -> Callable[[F], F]:
    """Return a decorator that gives a command the flags of these classes. It gets their values as `**flags`."""

    def add_flags(command: F) -> F:
        show_keywords(command, map(_parameter, declared_options(*owners)))
        return command

    return add_flags


def _parameter(declared: DeclaredOption) -> Parameter:
    """Return the parameter from which Typer makes an option's flag."""
    _, value_type, default, option = declared
    if declared.is_switch:
        default = False  # Typer's value is whether the flag was given
    elif option.refuses_repeats or get_origin(declared.type) in (tuple, Mapping):
        value_type, default = list[str] | None, None
    elif isinstance(option.check, OneOf):  # which refuses any other text in its own words
        value_type = str | None
    flag = typer.Option(default, option.flag, metavar=option.metavar, help=option.help, parser=_parser(option.check))
    return Parameter(declared.keyword, Parameter.KEYWORD_ONLY, default=flag, annotation=value_type)


def _parser(check: Check | None) -> Callable[[str], object] | None:
    """Return a reader of a checked number, which leaves any other text for the check to refuse in its own words."""
    if not isinstance(check, WholeNumber | Probability):
        return None
    number_type = int if isinstance(check, WholeNumber) else float

    def number_or_text(typed: str) -> object:
        try:
            return number_type(typed)
        except ValueError:
            return typed

    return number_or_text


def as_keywords(flags: Mapping[str, Any]) -> dict[str, object]:
    """Return the keywords that mean in Python what these flags mean on the command line."""
    return {keyword: _value(_BY_KEYWORD[keyword], typed) for keyword, typed in flags.items()}


def _value(declared: DeclaredOption, typed: Any) -> object:
    """Return an option's value, from the one that Typer gives its flag."""
    if declared.is_switch:
        return not declared.default if typed else declared.default
    if typed is None:
        return declared.default
    if declared.option.refuses_repeats:
        return _only_one(declared.option, typed)
    if get_origin(declared.type) is Mapping:
        from workbench.formula.language.typed_priors import split_setting

        return dict(map(split_setting, typed))
    return typed


def _only_one(option: Option, values: list[str]) -> str:
    if len(values) > 1:
        advice = (
            f'Choose one, or join them, as in {option.flag} "{option.joiner.join(values)}".'
            if option.joiner
            else "Choose one."
        )
        raise InputError(f"{option.flag} takes one value, and was given {' and '.join(values)}. {advice}")
    return values[0]
