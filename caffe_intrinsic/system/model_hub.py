"""Downloads pretrained weights to the Hugging Face cache."""

from ..errors import IntrinsicError

WEIGHTS_FILE = "model.safetensors"


def download_weights(repository: str, revision: str) -> str:
    """Return the path of the weights. A cached commit needs no network."""
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, WEIGHTS_FILE, revision=revision)
    except Exception as error:  # the errors of the hub and of its HTTP client share no base class
        reason = str(error).strip().partition("\n")[0]
        raise IntrinsicError(f"could not download {repository}: {reason}") from error
