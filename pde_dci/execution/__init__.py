"""Running a model: distributed over ranks, validated and resumable."""
