"""The blob names that have a meaning to the package."""

RESULT_BLOBS = ("shading", "albedo")
HIGHLIGHTS_BLOB = "highlights"  # an optional second output
PREDICTION_PREFIX = "predicted_"  # in training, the unprefixed blobs are the ground truth
