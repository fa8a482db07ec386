"""Other tools' files: LabelMe, Pascal VOC and MOT."""
