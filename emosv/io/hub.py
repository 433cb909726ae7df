"""Finding an ONNX model on disk or on the Hugging Face hub."""

import re
from pathlib import Path

from emosv.errors import EmosvError


def find_encoder(name: str) -> Path:
    """A file, or OWNER/NAME[/FILE]. Without FILE the repository must hold one .onnx file."""
    if Path(name).is_file():
        return Path(name)
    if not (match := re.fullmatch(r"(\w[\w.-]*/[\w.-]+)(?<!\.onnx)(?:/(.+))?", name)):
        raise EmosvError(f"encoder '{name}' is neither a file nor OWNER/NAME[/FILE] on the hub")
    import huggingface_hub as hub

    repository, file = match.groups()
    try:
        files = (
            [file] if file else [f for f in hub.list_repo_files(repository) if f.endswith(".onnx")]
        )
        if len(files) == 1:
            return Path(hub.hf_hub_download(repository, files[0]))
    except Exception as cause:  # the hub's client passes on those of its HTTP library
        reason = str(cause).partition("\n")[0]
        raise EmosvError(
            f"encoder '{name}' is not a file, and the hub did not give it: {reason}"
        ) from None
    raise EmosvError(
        f"{repository} holds {len(files)} .onnx files; name one as {repository}/FILE. {files}"
    )
