"""The detector beside stock transformers on one GPU: from frames on the host to boxes there.

It times 128 frames of 768 x 576, against the faster of single and batched calls.

Run as `time_detector.py FOLDER export|torch|tensorrt`. It needs neither pydantic nor a video
decoder, and uses random weights unless the real ones are in the hub's cache.
"""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import gpu_timing
import torch
import transformers
from huggingface_hub import try_to_load_from_cache

from pedra_fast.io.video import Frame
from pedra_fast.models.detectors.metadata import DetectorMetadata
from pedra_fast.models.detectors.network import NetworkDetector, exported_network, start_batcher
from pedra_fast.models.detectors.search import frame_input_size
from pedra_fast.models.preprocess import Crop
from pedra_fast.models.runtimes.hardware import Hardware

# The defaults. Whole frames are timed, since the peer has no keyframes and no crops.
SETTINGS = SimpleNamespace(
    model="facebook/detr-resnet-50",
    min_score=0.3,
    short_side=576,
    gpu_batch=16,
    gpu_precision="float16",
)


def find_checkpoint(folder):
    if isinstance(weights := try_to_load_from_cache(SETTINGS.model, "model.safetensors"), str):
        return Path(weights).parent, "real"
    if not (folder / "random/preprocessor_config.json").exists():
        torch.manual_seed(0)
        names = {index: "person" if index == 1 else str(index) for index in range(91)}
        backbone = transformers.ResNetConfig(out_features=["stage4"])
        config = transformers.DetrConfig(backbone_config=backbone, id2label=names)
        transformers.DetrForObjectDetection(config).save_pretrained(folder / "random")
        transformers.DetrImageProcessor().save_pretrained(folder / "random")
    return folder / "random", "random"


def random_images(count, width, height):
    coarse = torch.rand(count, 3, 24, 32, generator=torch.Generator().manual_seed(0))
    images = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear") * 255
    return list(images.permute(0, 2, 3, 1).to(torch.uint8).contiguous().numpy())


def time_stock(checkpoint, images):
    model = transformers.AutoModelForObjectDetection.from_pretrained(checkpoint).eval().to("cuda")
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)

    @torch.inference_mode()
    def detect(images, **options):
        outputs = model(**processor(images=images, return_tensors="pt", **options).to("cuda"))
        sizes = [image.shape[:2] for image in images]
        results = processor.post_process_object_detection(outputs, SETTINGS.min_score, sizes)
        return [people["boxes"].cpu() for people in results]

    batch = images[: SETTINGS.gpu_batch]
    variants = {
        "transformers, a frame at a time": lambda: [detect([image]) for image in batch],
        "transformers, batched": lambda: detect(batch, device="cuda"),
    }
    return {
        name: gpu_timing.milliseconds(variant, 1) / len(batch) for name, variant in variants.items()
    }


def time_ours(checkpoint, export, runtime, images):
    network = exported_network(lambda: checkpoint, export)
    batcher = start_batcher(network, SETTINGS, print, Hardware.choose("cuda", runtime))
    names = transformers.AutoConfig.from_pretrained(checkpoint).id2label
    labels = tuple(names[index] for index in range(len(names)))
    metadata = DetectorMetadata(
        model="", revision="", labels=labels, fixed_size=None, stretch=False
    )

    size, source = images[0].shape[1::-1], network.load_torch()
    with torch.inference_mode():
        results = source(torch.from_numpy(images[0][None]))
    expected = {name: result.numpy() for name, result in zip(source.outputs, results, strict=True)}
    frames = [Frame(index + 1, index / 10, image) for index, image in enumerate(images)]
    outputs = batcher.run(list(map(Crop.whole, frames[: SETTINGS.gpu_batch])), size, size)
    difference = network.disagreement(outputs, expected)
    assert not difference, f"{batcher.runtime.record.library} {difference}"

    detector = NetworkDetector(metadata, batcher, SETTINGS)
    input_size = frame_input_size(detector, size)

    def detect():
        # New frames each time, since they keep their copy on the GPU.
        crops = [Crop.whole(replace(frame)) for frame in frames]
        return detector.detect(crops, input_size, ("person",))

    elapsed = gpu_timing.milliseconds(detect, 1)
    return batcher.runtime.record, elapsed / len(images)


def main(folder, task, count=128, size=(768, 576)):
    checkpoint, weights = find_checkpoint(folder)
    exported = folder / f"export-{weights}"
    if task == "export":
        from pedra_fast.models.detectors.export import export

        exported.mkdir(parents=True, exist_ok=True)
        export(SETTINGS.model, weights, checkpoint, exported)
        return
    images = random_images(count, *size)
    record, ours = time_ours(checkpoint, exported, task, images)
    work = f"detector, a frame, {weights} weights, {record.library}"
    gpu_timing.print_row(work, ours, time_stock(checkpoint, images), 3)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
