"""A function's type hints, as validators and as a JSON schema."""

import functools
import inspect
import operator
import sys
import types
import typing
from collections.abc import Iterable
from inspect import Parameter
from typing import Any

import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ArgsKwargs

from agentguard.errors import ConfigError, ValidationError
from agentguard.tools.functions import Function, bound_keywords, name_of, underlying

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_CONFIG = pydantic.ConfigDict(arbitrary_types_allowed=True)
_PROBLEMS_SHOWN = 10
_PACKED = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Hints:
    """Hints are resolved at first use, since they may name classes that are defined later."""

    def __init__(self, function: Function) -> None:
        self.name = name_of(function)
        self._signature = inspect.signature(function)
        self._bound = bound_keywords(function)
        source = inspect.unwrap(underlying(function))
        self._globals = getattr(source, "__globals__", {})
        self._locals = _enclosing_classes(source)

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """The arguments, converted to their hinted types."""
        try:
            new_args, new_kwargs = self._arguments.validate_python(ArgsKwargs(args, kwargs))
        except pydantic.ValidationError as error:
            raise self._invalid("got invalid arguments", error, self._positions) from None
        for name in kwargs.keys() & new_kwargs.keys():
            new_kwargs[name] = _kept(kwargs[name], new_kwargs[name])
        return tuple(map(_kept, args, new_args)), new_kwargs

    def result(self, result: object) -> Any:
        try:
            return _kept(result, self._result.validate_python(result))
        except pydantic.ValidationError as error:
            raise self._invalid("returned an invalid result", error, {}) from None

    def can_take(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError:
            return False
        return True

    @functools.cached_property
    def returns(self) -> Any:
        return self._resolved(self._signature.return_annotation)

    def schema(self) -> dict[str, Any]:
        """The JSON schema of the arguments, as an object."""
        parameters = [
            each
            for each in self._parameters
            if each.kind not in _PACKED and each.name not in self._bound
        ]
        for each in parameters:
            if each.kind is Parameter.POSITIONAL_ONLY:
                raise ConfigError(f"{self.name}: a model cannot pass {each.name} by position")
        adapter = _adapter_for(each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters)
        try:
            schema = adapter.json_schema(schema_generator=_Untitled)
        except pydantic.PydanticInvalidForJsonSchema as error:
            raise ConfigError(f"{self.name} has no JSON schema: {error.message}") from None
        del schema["additionalProperties"]
        return {"type": "object", "properties": {}, "required": []} | schema

    @functools.cached_property
    def _parameters(self) -> list[Parameter]:
        return [
            each.replace(annotation=self._resolved(each.annotation))
            for each in self._signature.parameters.values()
        ]

    @functools.cached_property
    def _arguments(self) -> Any:
        return _adapter_for(self._parameters).validator

    @functools.cached_property
    def _result(self) -> Any:
        # Wrapped, because pydantic refuses a config for a bare model.
        hint = typing.cast(Any, typing_extensions.TypeAliasType("Result", self.returns))
        # By default pydantic drops the keys that a TypedDict does not name.
        return pydantic.TypeAdapter(hint, config=_CONFIG | {"extra": "allow"}).validator

    @property
    def _positions(self) -> dict[object, str]:
        parameters = self._signature.parameters.values()
        return {at: p.name for at, p in enumerate(parameters) if p.kind < Parameter.VAR_POSITIONAL}

    def _resolved(self, annotation: object) -> Any:
        if annotation is Parameter.empty:
            return Any
        holder = types.SimpleNamespace(__annotations__={"hint": annotation})
        try:
            hints = typing.get_type_hints(holder, self._globals, self._locals, include_extras=True)
            return _for_pydantic(hints["hint"])
        except NameError as error:
            raise ConfigError(
                f"{self.name}: a type hint cannot be resolved ({error}). Import it at run time."
            ) from None

    def _invalid(
        self, what: str, error: pydantic.ValidationError, positions: dict[object, str]
    ) -> ValidationError:
        """Values are left out: they may be secrets, and the message may go to a model."""
        details = []
        for each in error.errors():
            path = [positions.get(part, part) for part in each["loc"][:1]] + list(each["loc"][1:])
            details.append({"field": ".".join(map(str, path)), "problem": each["msg"]})
        problems = [": ".join(filter(None, each.values())) for each in details[:_PROBLEMS_SHOWN]]
        return ValidationError(f"{self.name} {what}: {'; '.join(problems)}", details)


class _Untitled(GenerateJsonSchema):
    """A title only repeats a field's name, and every request would pay for it."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def kw_arguments_schema(self, *args: Any) -> dict[str, Any]:
        schema = super().kw_arguments_schema(*args)
        for each in schema["properties"].values():
            each.pop("title", None)
        return schema


def _adapter_for(parameters: Iterable[Parameter]) -> pydantic.TypeAdapter[Arguments]:
    def collect(*args: Any, **kwargs: Any) -> Arguments:
        return args, kwargs

    hinted = [_allowing_its_default(each) for each in parameters]
    collect.__signature__ = inspect.Signature(hinted)  # type: ignore[attr-defined]
    collect.__annotations__ = {each.name: each.annotation for each in hinted}
    return pydantic.TypeAdapter(typing.cast(Any, collect), config=_CONFIG)


def _allowing_its_default(parameter: Parameter) -> Parameter:
    """`limit: int = None` is common, and means that None is welcome."""
    if parameter.default is not None or parameter.annotation is Any:
        return parameter
    if typing.get_origin(parameter.annotation) is typing.Annotated:
        return parameter
    return parameter.replace(annotation=typing.Optional[parameter.annotation])  # noqa: UP045


def _kept(given: Any, validated: Any) -> Any:
    """Pydantic copies containers. One that needed no change stays the caller's own object."""
    return given if given is validated or _is_copy(given, validated) else validated


def _is_copy(given: Any, copy: Any) -> bool:
    if given is copy:
        return True
    if type(copy) is dict and isinstance(given, dict):
        return _is_copy(list(given), list(copy)) and all(
            map(_is_copy, given.values(), copy.values())
        )
    if type(copy) in (list, tuple) and isinstance(given, type(copy)):
        return len(given) == len(copy) and all(map(_is_copy, given, copy))
    return type(given) is type(copy) and type(copy) in (str, int, float, set) and given == copy


def _enclosing_classes(function: Function) -> dict[str, Any]:
    """A hint in quotes may name a class that is local to the function around this one."""
    around = getattr(function, "__qualname__", "").rpartition(".<locals>")[0]
    frame: types.FrameType | None = sys._getframe() if around else None
    while frame is not None and frame.f_code.co_qualname != around:
        frame = frame.f_back
    names = frame.f_locals if frame else {}
    return {name: it for name, it in names.items() if isinstance(it, type) or typing.get_origin(it)}


def _for_pydantic(hint: Any, inside: tuple[object, ...] = ()) -> Any:
    """Before Python 3.12, pydantic refuses `typing.TypedDict` and wants the backport."""
    if hint is typing.Self:
        return Any
    if typing.is_typeddict(hint) and sys.version_info < (3, 12):
        if hint in inside:
            return dict
        hints = typing.get_type_hints(hint, include_extras=True)
        fields = {name: _for_pydantic(each, (*inside, hint)) for name, each in hints.items()}
        backport = typing_extensions.TypedDict(hint.__name__, fields)  # type: ignore[misc]
        backport.__required_keys__ = hint.__required_keys__
        return backport
    given = getattr(hint, "__args__", ())
    rebuilt = tuple(_for_pydantic(each, inside) for each in given)
    if all(map(operator.is_, given, rebuilt)):
        return hint
    if isinstance(hint, types.UnionType):
        return typing.Union[rebuilt]  # noqa: UP007
    if isinstance(hint, types.GenericAlias):
        return types.GenericAlias(typing.get_origin(hint), rebuilt)
    return hint.copy_with(rebuilt)
