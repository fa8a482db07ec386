"""A still camera over flat ground. The world has z up, and the camera stands above its origin,
looking along y. Pixels here are counted from the image's centre."""

from dataclasses import dataclass

import numpy as np

from ..data import Camera
from ..kernels.arrays import Host


def focal_length(side: int, fov_degrees: float) -> float:
    return float(side / 2 / np.tan(np.radians(fov_degrees) / 2))


@dataclass(frozen=True)
class Pose:
    focal: float  # pixels
    pitch: float  # radians below the horizontal
    roll: float  # radians
    height: float  # metres

    @property
    def rotation(self) -> Host:
        """Camera-from-world."""
        s, c = np.sin(self.pitch), np.cos(self.pitch)
        level = np.array([[1, 0, 0], [0, -s, -c], [0, c, -s]])
        s, c = np.sin(self.roll), np.cos(self.roll)
        return np.asarray(np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]) @ level)

    def rays(self, pixels: Host) -> Host:
        """[N, 3] in the world, each with a depth of 1."""
        rotation = self.rotation
        return np.asarray(pixels / self.focal @ rotation[:2] + rotation[2])

    def box_height(self, foot: Host, person_height: float) -> Host:
        """Of a person who stands at each pixel. It passes smoothly through 0 at the horizon.

        With the foot at depth Z on its ray, the head is at Z ray + person_height * up.
        """
        up = self.rotation[:, 2]
        rise = -self.rays(foot)[:, 2] * person_height / self.height  # person_height / Z
        lean = foot[:, 1] * up[2] - self.focal * up[1]
        return np.asarray(rise * lean / np.maximum(1 + rise * up[2], 0.05))

    def ground(self, foot: Host) -> Host:
        """[N, 2] in metres. Pixels at the horizon or above it are merely very far."""
        rays = self.rays(foot)
        return np.asarray(self.height * rays[:, :2] / np.maximum(-rays[:, 2:], 1e-3))

    def camera(self, size: tuple[int, int]) -> Camera:
        """Its homography takes box coordinates, and its intrinsics OpenCV's, half a pixel less."""
        k = np.array([[self.focal, 0, size[0] / 2], [0, self.focal, size[1] / 2], [0, 0, 1]])
        ground = np.diag([self.height, self.height, -1]) @ self.rotation.T @ np.linalg.inv(k)
        k[:2, 2] -= 0.5
        extrinsics = np.column_stack([self.rotation, -self.height * self.rotation[:, 2]])
        return Camera(homography=ground, intrinsics=k, extrinsics=extrinsics)
