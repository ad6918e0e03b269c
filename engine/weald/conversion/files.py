"""Reads a saved model, whose kind is told by its content and never by its name."""

import codecs
import importlib
import json
from pathlib import Path
from typing import Any

from weald.conversion import catboost, lightgbm, onnx, ubjson, xgboost
from weald.conversion.reading import Reading
from weald.errors import ConversionError, WealdError
from weald.model import file
from weald.model.schema import Link

# A pickle, or one that joblib compressed with zlib, gzip, bzip2, xz, lzma or lz4.
_PICKLES = (b"\x80", b"\x78", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x5d\x00", b"\x04\x22\x4d\x18")
_DAMAGE = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


def read_file(path: Path, link: Link | None, trust_pickle: bool) -> Reading | Any:
    """A `Reading`, or else a live model that the file held."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ConversionError(
            f"the file cannot be read ({error.strerror}); check the path"
        ) from None
    if content.startswith(_PICKLES):
        return _unpickled(path, trust_pickle)
    if content.startswith(b"CBM1"):
        return _catboost(path)
    try:
        return _parsed(content.removeprefix(codecs.BOM_UTF8), link)
    except WealdError:
        raise
    except _DAMAGE as error:
        raise ConversionError(
            f"the file is damaged, cut short or too old ({type(error).__name__}: {error!s:.80}); "
            "save it again with a current version of its library"
        ) from None


def _parsed(content: bytes, link: Link | None) -> Reading:
    if content.startswith(b"\x94\xa5" + file.MAGIC.encode()):
        return Reading(file.from_bytes(content))
    if content.startswith((b"tree\n", b"tree\r\n")):
        return lightgbm.from_text(content.decode(), link)
    if content.lstrip().startswith((b"{", b"[")):
        is_binary = content[1:2] in (b"L", b"i", b"U", b"I", b"l")
        document = ubjson.loads(content) if is_binary else json.loads(content)
        if "learner" in document:
            return xgboost.from_document(document, link)
        if "features_info" in document:
            return catboost.from_document(document, link)
        if "tree_info" in document or isinstance(document, list):
            raise ConversionError("this is a dump, which lacks part of the model; use save_model")
    elif content.startswith(b"binf") or b"gbtree" in content[:400] or b"gblinear" in content[:400]:
        raise ConversionError(
            "this is XGBoost's old binary format, which XGBoost itself no longer reads; load it "
            "with XGBoost 1.6 to 3.0 and save it again with save_model('model.json')"
        )
    elif content.startswith(b"\x08"):  # an ONNX file begins with its ir_version
        return read_onnx(_onnx(content), link)
    raise ConversionError(
        "this is no model file that Weald knows; it reads XGBoost's JSON and UBJSON, LightGBM's "
        "text, CatBoost's cbm and JSON, ONNX, and joblib or pickle files"
    )


def read_onnx(proto: Any, link: Link | None) -> Reading:
    if link:
        raise ConversionError(
            "an ONNX graph has its own link; state one for custom objectives only"
        )
    return onnx.from_object(proto)


def _unpickled(path: Path, trusted: bool) -> Any:
    if not trusted:
        raise ConversionError(
            "this looks like a pickle, and opening one runs any code that it holds; if you trust "
            "its source, pass trust_pickle=True (--trust-pickle on the command line)"
        )
    import joblib

    try:
        return joblib.load(path)
    except Exception as error:  # a pickle can raise anything
        raise ConversionError(
            f"the pickle cannot be opened ({type(error).__name__}: {error!s:.200}); "
            "install the versions of the libraries that saved it"
        ) from None


def _catboost(path: Path) -> Any:
    library = _library("catboost")
    try:
        return library.CatBoost().load_model(str(path))
    except library.CatBoostError:
        raise ConversionError("CatBoost cannot read the file; save or copy it again") from None


def _onnx(content: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return _library("onnx").load_model_from_string(content)
    except DecodeError:
        raise ConversionError("ONNX cannot read the file; save or copy it again") from None


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ConversionError(f"reading this file needs {name}; run pip install {name}") from None
