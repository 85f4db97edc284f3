"""DINOv2, the teacher whose features NeFF distils."""

import hashlib

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, layer_norm

from lightning_bio.errors import BioError, needs_extra

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, as it was trained


class Teacher:
    """Patch features through one fixed random projection.

    The projection depends on no data, so all scenes share it. `identity` names it with the weights.
    """

    def __init__(self, name: str, features: int) -> None:
        with needs_extra("images"):
            import transformers
        transformers.logging.disable_progress_bar()
        try:
            model, loading = transformers.Dinov2Model.from_pretrained(
                name, output_loading_info=True
            )
            if loading["missing_keys"]:  # transformers would make these weights up
                raise ValueError("it is not a whole DINOv2 model")
        except Exception as error:
            raise BioError(
                f"the teacher '{name}' cannot be loaded ({str(error).splitlines()[0]}). Without "
                "internet access, download it elsewhere and set --data.teacher to its folder."
            ) from error
        self.model = model.eval()
        width = model.config.hidden_size
        # RandomState's stream is frozen, so every NumPy gives the same signs.
        signs = np.random.RandomState(0).choice([-1.0, 1.0], (width, features))
        self.projection = torch.tensor(signs / width**0.5, dtype=torch.float32)
        digest = hashlib.sha256(self.projection.numpy().tobytes())
        for _, weights in sorted(model.state_dict().items()):
            digest.update(weights.float().numpy().tobytes())
        self.identity = f"dinov2-{digest.hexdigest()[:12]}"

    @torch.no_grad()
    def __call__(self, photo: Tensor, device: torch.device | str = "cpu") -> Tensor:
        """(rows, columns, F) patches that span an (H, W, 3) photograph of bytes."""
        patch = self.model.config.patch_size
        rows, columns = (max(1, round(size / patch)) for size in photo.shape[:2])
        pixels = ((photo / 255 - torch.tensor(_MEAN)) / torch.tensor(_DEVIATION)).permute(2, 0, 1)
        pixels = interpolate(pixels[None], (rows * patch, columns * patch), mode="bilinear")
        tokens = self.model.to(device)(pixels.to(device)).last_hidden_state[0, -rows * columns :]
        tokens = layer_norm(tokens.float().cpu(), tokens.shape[-1:])
        return (tokens @ self.projection).view(rows, columns, -1)
