"""The detector beside stock transformers on one card: from frames on the host to boxes there.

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
from pedra_fast.models.detectors.card import DetectorCard
from pedra_fast.models.detectors.detector import Detector
from pedra_fast.models.detectors.network import detection_network
from pedra_fast.models.detectors.search import frame_input_size
from pedra_fast.models.feeding import Crop, GpuFeeder
from pedra_fast.models.hardware import Hardware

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


def blotchy_frames(count, width, height):
    coarse = torch.rand(count, 3, 24, 32, generator=torch.Generator().manual_seed(0))
    frames = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear") * 255
    return list(frames.permute(0, 2, 3, 1).to(torch.uint8).contiguous().numpy())


def time_stock(checkpoint, frames):
    model = transformers.AutoModelForObjectDetection.from_pretrained(checkpoint).eval().to("cuda")
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)

    @torch.inference_mode()
    def detect(images, **options):
        answer = model(**processor(images=images, return_tensors="pt", **options).to("cuda"))
        sizes = [image.shape[:2] for image in images]
        found = processor.post_process_object_detection(answer, SETTINGS.min_score, sizes)
        return [people["boxes"].cpu() for people in found]

    batch = frames[: SETTINGS.gpu_batch]
    ways = {
        "transformers, a frame at a time": lambda: [detect([frame]) for frame in batch],
        "transformers, batched": lambda: detect(batch, device="cuda"),
    }
    return {name: gpu_timing.milliseconds(way, 1) / len(batch) for name, way in ways.items()}


def time_ours(checkpoint, export, runtime, frames):
    hardware, network = Hardware.choose("cuda", runtime), detection_network(checkpoint, export)
    running = hardware.start(network, SETTINGS.gpu_precision, SETTINGS.gpu_batch, print)
    names = transformers.AutoConfig.from_pretrained(checkpoint).id2label
    labels = tuple(names[index] for index in range(len(names)))
    card = DetectorCard(model="", revision="", labels=labels, fixed_size=None, stretch=False)
    feeder = GpuFeeder(running, hardware.gpu, print)

    size, source = frames[0].shape[1::-1], network.load_torch()
    with torch.inference_mode():
        results = source(torch.from_numpy(frames[0][None]))
    expected = {name: result.numpy() for name, result in zip(source.outputs, results, strict=True)}
    pictures = [Frame(index + 1, index / 10, frame) for index, frame in enumerate(frames)]
    answer = feeder.run(list(map(Crop.whole, pictures[: SETTINGS.gpu_batch])), size, size)
    fault = network.disagreement(answer, expected)
    assert not fault, f"{running.record.library} {fault}"

    detector = Detector(card, feeder, SETTINGS)
    input_size = frame_input_size(detector, size)

    def detect():
        # New pictures each time, since they keep their copy on the GPU.
        crops = [Crop.whole(replace(picture)) for picture in pictures]
        return detector.detect(crops, input_size, ("person",))

    elapsed = gpu_timing.milliseconds(detect, 1)
    return running.record, elapsed / len(frames)


def main(folder, task, count=128, size=(768, 576)):
    checkpoint, weights = find_checkpoint(folder)
    exported = folder / f"export-{weights}"
    if task == "export":
        from pedra_fast.models.detectors.export import export

        exported.mkdir(parents=True, exist_ok=True)
        export(SETTINGS.model, weights, checkpoint, exported)
        return
    frames = blotchy_frames(count, *size)
    record, ours = time_ours(checkpoint, exported, task, frames)
    work = f"detector, a frame, {weights} weights, {record.library}"
    gpu_timing.print_row(work, ours, time_stock(checkpoint, frames), 3)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
