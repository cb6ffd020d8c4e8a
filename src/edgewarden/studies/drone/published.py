"""The paper's own figures, as it prints them."""

ALPHA, TEMPERATURE, TRIALS = 0.183, 8, 10
ACCURACY = 0.95

# Table 2: model, accuracy, precision, recall, F1, size in MB, training seconds, parameters.
TABLE_2 = (
    ("Teacher", 0.74, 0.70, 0.74, 0.73, 281.35, 14 * 60.0, 73_755_403),
    ("LDDm-CNN, distilled", ACCURACY, 0.89, 0.90, 0.89, 5.63, 10 * 60.0, 1_477_123),
)

# Figure 9a: model, accuracy.
FIGURE_9 = (("Plain CNN", 0.75), ("Lightweight CNN", 0.82), ("YOLO", 0.95))

# Table 3: model, accuracy, recall, precision, size, training time, parameters.
TABLE_3 = (
    ("Its reference 24", None, 0.68, 0.95, "244 MB", "6 h", 64_000_000),
    ("Its reference 35", 0.996, 0.998, 0.997, "1.5 MB", "68 min", 300_000),
    ("Its reference 22", 0.975, 0.980, 0.980, "12 MB", "8.9 h", 2_444_928),
    ("LDDm-CNN", 0.95, 0.90, 0.89, "5.63 MB", "10 min", 1_477_123),
)
