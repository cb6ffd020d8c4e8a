"""The figures that the paper reports, on its own data, which is not public."""

from edgewarden.detectors.sleep.paper import FEATURES

# Table 3
CORRELATION_RATIOS = dict(
    zip(
        FEATURES,
        (0.334, 0.192, 0.400, 0.321, 0.331, 0.337, 0.324, 0.057, 0.334, 0.499),
        strict=True,
    )
)
# Table 4: accuracy on the test part, and under cross-validation
ACCURACY = {
    "logistic": (0.9642, 0.9643),
    "svm": (0.9832, 0.9839),
    "knn": (0.9733, 0.9760),
    "tree": (0.9786, 0.9729),
    "forest": (0.9857, 0.9865),
    "ann": (0.9665, 0.9822),
    "lstm": (0.9792, None),
}
# Table 5: F1 of each class, then macro F1
F1 = {
    "logistic": (0.9643, 0.9655, 0.9473, 0.9943, 0.9679),
    "svm": (0.9850, 0.9822, 0.9735, 0.9975, 0.9845),
    "knn": (0.9806, 0.9675, 0.9538, 0.9946, 0.9741),
    "tree": (0.9839, 0.9745, 0.9637, 0.9956, 0.9794),
    "forest": (0.9898, 0.9806, 0.9784, 0.9950, 0.9859),
    "ann": (0.9761, 0.9531, 0.9469, 0.9937, 0.9675),
    "lstm": (0.9779, 1.0000, 0.9502, 1.0000, 0.9820),
}
# Tables 6 and 7: accuracy and macro F1 under the temporal split, then accuracy with no
# cumulative counters
TEMPORAL = {
    "logistic": (0.870, 0.839, 0.668),
    "svm": (0.573, 0.509, 0.611),
    "knn": (0.886, 0.866, 0.685),
    "tree": (0.844, 0.856, 0.753),
    "forest": (0.760, 0.780, 0.677),
    "ann": (0.964, 0.962, 0.736),
    "lstm": (0.969, 0.971, 0.911),
}
# Section 4.6
MODEL_KB = {"logistic": 9.8, "tree": 9.8, "knn": 7_300.0, "forest": 20_000.0, "ann": 3_220.0}
REPORT_HEADER_BYTES = 8
COUNTER_BYTES = 4
DAILY_KIB = 13.5
IMPLIED_PERIOD_S = 300.0  # 13.5 KiB a day at 48 bytes a report
