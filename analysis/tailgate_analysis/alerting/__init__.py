"""What is firing and who should hear of it. Nothing here writes or sends."""
