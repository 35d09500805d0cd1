"""Reads EXIF, XMP and IPTC, except previews of the original image and its orientation."""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from PIL import ExifTags, Image, TiffTags
from PIL.TiffImagePlugin import IPTC_NAA_CHUNK

from mattekit.core.errors import InputTooLargeError
from mattekit.formats.header import Dpi

EXIF_PREFIX = b"Exif\0\0"
IPTC_RESOURCE = 0x0404  # its number among Photoshop's resources, which JPEG files also use
PNG_IPTC_KEY = "Raw profile type iptc"  # as ImageMagick and ExifTool store it

_TAG, _IFD = ExifTags.Base, ExifTags.IFD
# The rest of the first directory describes the stored pixels, or points to previews.
_DESCRIPTIVE_TAGS = {
    *(_TAG.DocumentName, _TAG.ImageDescription, _TAG.Make, _TAG.Model, _TAG.Software),
    *(_TAG.DateTime, _TAG.Artist, _TAG.HostComputer, _TAG.Copyright, _TAG.Rating),
    *(_TAG.RatingPercent, _TAG.XPTitle, _TAG.XPComment, _TAG.XPAuthor, _TAG.XPKeywords),
    _TAG.XPSubject,
}
_STALE_TAGS = {
    *(_TAG.MakerNote, _TAG.JpegIFOffset, _TAG.JpegIFByteCount, _TAG.Orientation, _IFD.Interop),
    *(_TAG.ExifImageWidth, _TAG.ExifImageHeight, _TAG.SubjectLocation, 0x9214),  # SubjectArea
}
_IMAGE_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG")
_IPTC_IMAGE_DATASETS = {125, 200, 201, 202}  # the rasterised caption, and the preview
# Namespaces of embedded images, depth and gain maps, face regions, and develop settings, which
# an editor would apply a second time.
_XMP_EXCLUDED_NAMESPACES = (
    *("ns.google.com/photos/", "ns.adobe.com/hdr-gain-map/", "ns.apple.com/HDRGainMap/"),
    *("ns.adobe.com/xmp/note/", "ns.adobe.com/xap/1.0/g/img/", "ns.adobe.com/camera-raw-"),
    *("metadataworkinggroup.com/schemas/regions", "ns.microsoft.com/photo/1.2/"),
)
_XMP_STALE_PROPERTIES = {
    *("Thumbnails", "Orientation", "ImageWidth", "ImageLength", "PixelXDimension"),
    *("PixelYDimension", "BitsPerSample", "SamplesPerPixel", "ICCProfile", "ColorMode", "format"),
    "ImageRegion",
}
_MAX_XMP_BYTES = 4 << 20
_MAX_XMP_NODES = 50_000  # tags and attributes, each of which takes about 600 bytes as a DOM node
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{60}[A-Za-z0-9+/]*(?:\s|&#\w+;)*){3}")
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"


@dataclass(frozen=True)
class ImageMetadata:
    exif: Mapping[int, Any] = field(default_factory=dict)  # sub-IFDs are nested dictionaries
    xmp: bytes = b""
    iptc: bytes = b""

    def encode_exif(self, dpi: Dpi | None) -> bytes:
        """Returns the EXIF block, starting with `EXIF_PREFIX`, with `dpi` as its resolution."""
        exif = Image.Exif()
        exif.update(self.exif)
        if dpi:
            exif.update({_TAG.XResolution: dpi[0], _TAG.YResolution: dpi[1]})
            exif[_TAG.ResolutionUnit] = 2
        return exif.tobytes()

    def encode_iptc_resource(self) -> bytes:
        """Returns the IPTC data as a Photoshop resource."""
        header = b"8BIM" + struct.pack(">HHI", IPTC_RESOURCE, 0, len(self.iptc))
        return header + self.iptc + bytes(len(self.iptc) % 2)


def read_metadata(image: Image.Image) -> tuple[ImageMetadata, list[str]]:
    """Returns the metadata of `image`, whose file is open, and a notice for each omitted block."""
    blocks: dict[str, Any] = {}
    notices = []
    for name, reader in (("exif", _read_exif), ("xmp", _read_xmp), ("iptc", _read_iptc)):
        try:
            blocks[name] = reader(image)
        except InputTooLargeError:
            notices.append(f"has {name.upper()} data over the size limit, which was left out")
        except Exception:  # parsers raise arbitrary types on damaged data
            notices.append(f"has damaged {name.upper()} data, which was left out")
    return ImageMetadata(**blocks), notices


def _read_exif(image: Image.Image) -> dict[int, Any]:
    exif = image.getexif()
    tags = _filter_writable_tags({tag: exif[tag] for tag in _DESCRIPTIVE_TAGS if tag in exif})
    for pointer in (_IFD.Exif, _IFD.GPSInfo):
        directory_tags = {
            tag: value for tag, value in exif.get_ifd(pointer).items() if tag not in _STALE_TAGS
        }
        if directory_tags := _filter_writable_tags(directory_tags, pointer):
            tags[pointer] = directory_tags
    return tags and tags | {_TAG.Orientation: 1}


def _filter_writable_tags(tags: Mapping[int, Any], directory: int | None = None) -> dict[int, Any]:
    """Returns `tags` without embedded images and values of the wrong type."""
    writable_tags = {}
    for tag, value in tags.items():
        if isinstance(value, str) and not value.isascii():
            value = value.encode("latin-1")  # the file's own bytes; Pillow would write "?"
        if isinstance(value, bytes) and _IMAGE_SIGNATURE.search(value):
            continue
        with suppress(ArithmeticError, AttributeError, TypeError, ValueError, struct.error):
            exif: dict[int, Any] = {directory: {tag: value}} if directory else {tag: value}
            ImageMetadata(exif).encode_exif(None)
            writable_tags[tag] = value
    return writable_tags


def _read_xmp(image: Image.Image) -> bytes:
    from xml.dom import minidom  # slow to import

    packet = image.info.get("xmp") or b""
    packet = (packet.encode() if isinstance(packet, str) else packet).strip(b"\0 \r\n")
    if not packet:
        return b""
    if len(packet) > _MAX_XMP_BYTES or packet.count(b"<") + packet.count(b"=") > _MAX_XMP_NODES:
        raise InputTooLargeError("the XMP packet is over the size limit")
    if b"<!DOCTYPE" in packet or b"\0" in packet:  # entities would bypass the limits
        raise ValueError("XMP must be UTF-8, with no document type")
    document: Any = minidom.parseString(packet)
    for description in document.getElementsByTagNameNS(_RDF, "Description"):
        for attribute in list(description.attributes.values()):
            if _is_excluded(attribute, attribute.value):
                description.removeAttributeNode(attribute)
        for child in list(description.childNodes):
            if child.nodeType != child.ELEMENT_NODE or _is_excluded(child, child.toxml()):
                description.removeChild(child)
    return bytes(document.documentElement.toxml("utf-8"))


def _is_excluded(node: Any, content: str) -> bool:
    is_excluded_namespace = any(
        part in (node.namespaceURI or "") for part in _XMP_EXCLUDED_NAMESPACES
    )
    return (
        is_excluded_namespace
        or node.localName in _XMP_STALE_PROPERTIES
        or bool(_BASE64.search(content))
    )


def _read_iptc(image: Image.Image) -> bytes:
    records, remaining = bytearray(), memoryview(_read_raw_iptc(image))
    while len(remaining) >= 5 and remaining[0] == 0x1C:
        record, dataset, size = struct.unpack(">BBH", remaining[1:5])
        start = 5 + (size - 0x8000 if size & 0x8000 else 0)  # the length of the length follows
        end = start + (int.from_bytes(remaining[5:start]) if size & 0x8000 else size)
        if record == 1 or (record == 2 and dataset not in _IPTC_IMAGE_DATASETS):
            records += remaining[:end]
        remaining = remaining[end:]
    return bytes(records)


def _read_raw_iptc(image: Image.Image) -> bytes:
    if hasattr(image, "tag_v2"):  # its type is often LONG, which Pillow would unpack as numbers
        image.tag_v2.tagtype[IPTC_NAA_CHUNK] = TiffTags.UNDEFINED
        return bytes(image.tag_v2.get(IPTC_NAA_CHUNK, b""))
    if text := image.info.get(PNG_IPTC_KEY):
        content = bytes.fromhex(text.split(maxsplit=2)[-1])
        match = re.search(rb"8BIM\x04\x04\0\0.{4}", content, re.DOTALL)
        return content[match.end() :] if match else content
    return bytes(image.info.get("photoshop", {}).get(IPTC_RESOURCE, b""))
