"""Find the images in a judge's material. It gets them as images, since base64 tells it nothing."""

import re
from collections.abc import Iterator
from typing import Any

from goldgate.errors import Unavailable
from goldgate.traces.values import as_dict, as_text, first

_TYPE_BY_START = {"iVBORw0KGgo": "png", "/9j/": "jpeg", "R0lGOD": "gif", "UklGR": "webp"}
_DIGITS = r"[A-Za-z0-9+/]"
# Encoders may break their lines, which JSON then escapes.
_DATA = rf"(?:{_DIGITS}{{60,76}}+(?:\\r)?(?:\\n|\r?\n))*+{_DIGITS}*+=*+"
_INLINE = re.compile(
    rf"data:([\w.+-]++/[\w.+-]++)(?:;[\w-]++=[\w.-]++)*+;base64,({_DATA})"
    rf"|(?<!{_DIGITS})(?={_DIGITS}{{60}})((?={'|'.join(_TYPE_BY_START)}|JVBERi0){_DATA})"
)
_IMAGES = ("image", "image_url", "input_image")
_OTHER_MEDIA = ("input_audio", "audio", "video", "video_url", "input_file", "file", "document")
_HOLDERS = ("source", "inline_data", "inlineData", "file_data", "fileData")


def set_images_apart(material: dict[str, str], input: Any) -> tuple[dict[str, str], list[str]]:
    """Return the material with `[image 1]` and so on in the images' places, and their URLs.

    Raises Unavailable for what the agent was given and a judge cannot be.
    """
    numbers: dict[str, int] = {}

    def label(url: str) -> str:
        number = numbers.setdefault(url, len(numbers) + 1)
        return f"[image {number}]"

    def inline(found: re.Match[str]) -> str:
        data = re.sub(r"\\[rn]|\s", "", found[2] or found[3] or "")
        if not data:
            return found[0]
        kind = found[1] or _type_of(data)
        if not kind.startswith("image/"):
            raise _unseen(kind)
        if data[11:15] == "BVkU":  # These digits spell WAVE, which begins as WebP does.
            raise _unseen(found[1] or "sound")
        return label(f"data:{kind};base64,{data}")

    shown = dict(material)
    for written, url in _in_parts(input):
        shown["input"] = shown["input"].replace(f'"{written}"', f'"{label(url)}"')
    return {name: _INLINE.sub(inline, text) for name, text in shown.items()}, list(numbers)


def without_media(text: str) -> str:
    """Return the text without its inline files, of which a transcript may have very many."""
    return _INLINE.sub(lambda found: f"[{found[1] or 'a file'}, not shown]", text)


def _type_of(data: str) -> str:
    """Return the media type of bare base64 that `_INLINE` has found."""
    for start, kind in _TYPE_BY_START.items():
        if data.startswith(start):
            return f"image/{kind}"
    return "application/pdf"


def _in_parts(value: Any) -> Iterator[tuple[str, str]]:
    """Yield each image that is a part of a message, as it is written there and as a URL."""
    if isinstance(value, list):
        for item in value:
            yield from _in_parts(item)
    if not isinstance(value, dict):
        return
    kind = as_text(value.get("type"))
    fields = value | as_dict(first(value, kind, *_HOLDERS))
    media_type = as_text(first(fields, "media_type", "mime_type", "mimeType"))
    data = as_text(first(fields, "data", "base64"))
    url = as_text(first(fields, "url", "image_url", "file_uri", "fileUri", "image"))

    is_image = kind in _IMAGES or media_type.startswith("image/")
    if is_image and (data or url or "file_id" in fields):
        if data and media_type:
            yield data, f"data:{media_type};base64,{data}"
        elif url.startswith(("data:", "http://", "https://")):
            yield url, url
        elif not _INLINE.match(data or url):
            raise _unseen("an image that is neither inline nor at an HTTP URL")
        return

    is_media = bool(media_type and (data or url))
    if kind in _OTHER_MEDIA:
        has_file = data or first(fields, "file_id", "file_data", "file_url")
        has_nested_url = url and fields != value
        is_media = bool(is_media or has_file or has_nested_url)
    if is_media and not media_type.startswith("text/"):
        raise _unseen(media_type or f"a part of the type `{kind}`")
    for item in value.values():
        yield from _in_parts(item)


def _unseen(what: str) -> Unavailable:
    return Unavailable(f"the judge cannot be shown {what}; grade this case with other checks")
