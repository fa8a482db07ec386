"""What a generator is given: prompts for text to video, and start frames for image to video."""
