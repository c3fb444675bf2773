from caffe_intrinsic.engines.deploy import derive_deploy
from caffe_intrinsic.engines.graph import build_graph
from caffe_intrinsic.formats import prototxt

TRAINING = """
layer { name: "data" type: "HDF5Data" top: "image" top: "shading" top: "highlights" }
layer { name: "light" type: "Sigmoid" bottom: "image" top: "predicted_shading" }
layer { name: "gloss" type: "TanH" bottom: "image" top: "predicted_highlights" }
layer { name: "a" type: "EuclideanLoss" bottom: "predicted_shading" bottom: "shading" }
layer { name: "b" type: "EuclideanLoss" bottom: "predicted_highlights" bottom: "highlights" }
"""


def test_a_deploy_net_keeps_shading_and_highlights():
    shapes = dict.fromkeys(("image", "shading", "highlights"), (1, 3, 4, 4))
    graph = build_graph(derive_deploy(prototxt.parse_message(TRAINING, "NetParameter", ""), shapes))
    assert (list(graph.inputs), graph.outputs) == (["image"], ["shading", "highlights"])
