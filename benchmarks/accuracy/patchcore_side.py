"""anomalib's PatchCore on ResNet-18. It runs in anomalib's environment.

It keeps every patch, since choosing its default tenth takes over half an hour on two cores.
"""

import json
import sys
from pathlib import Path

import anomalib
import torch
from anomalib.models import Patchcore
from PIL import Image
from sklearn.metrics import roc_auc_score
from torchvision.transforms.functional import to_tensor


def main(folder: Path) -> None:
    torch.manual_seed(0)
    module = Patchcore(backbone="resnet18")

    def run(file: Path) -> object:
        image = to_tensor(Image.open(file).convert("RGB"))[None]
        with torch.no_grad():
            return module.model(module.pre_processor.transform(image))

    module.model.train()
    module.model.feature_extractor.eval()
    for file in sorted(folder.glob("train/good/*")):
        run(file)
    module.model.memory_bank = torch.vstack(module.model.embedding_store)
    module.model.eval()
    tests = sorted(folder.glob("test/*/*"))
    auroc = roc_auc_score(
        [x.parent.name != "good" for x in tests], [float(run(x).pred_score) for x in tests]
    )
    found = {"scores": {"auroc": {"value": auroc}}, "test_images": len(tests)}
    print(json.dumps({**found, "anomalib": anomalib.__version__}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
