"""Caffe 1.0's protobuf schema. The tests compare every entry with Caffe's own descriptors."""

from .messages import Message, build_message_factory

__all__ = ["TEST", "TRAIN", "Message", "get_enum_name", "new_message"]

ENUMS = {
    "Phase": "TRAIN TEST",
    "DB": "LEVELDB LMDB",
    "DimCheckMode": "STRICT PERMISSIVE",
    "EltwiseOp": "PROD SUM MAX",
    "Engine": "DEFAULT CAFFE CUDNN",
    "LayerType": """NONE ACCURACY BNLL CONCAT CONVOLUTION DATA DROPOUT EUCLIDEAN_LOSS FLATTEN
        HDF5_DATA HDF5_OUTPUT IM2COL IMAGE_DATA INFOGAIN_LOSS INNER_PRODUCT LRN
        MULTINOMIAL_LOGISTIC_LOSS POOLING RELU SIGMOID SOFTMAX SOFTMAX_LOSS SPLIT TANH WINDOW_DATA
        ELTWISE POWER SIGMOID_CROSS_ENTROPY_LOSS HINGE_LOSS MEMORY_DATA ARGMAX THRESHOLD DUMMY_DATA
        SLICE MVN ABSVAL SILENCE CONTRASTIVE_LOSS EXP DECONVOLUTION""",
    "Norm": "- L1 L2",
    "NormalizationMode": "FULL VALID BATCH_SIZE NONE",
    "NormRegion": "ACROSS_CHANNELS WITHIN_CHANNEL",
    "PoolMethod": "MAX AVE STOCHASTIC",
    "ReductionOp": "- SUM ASUM SUMSQ MEAN",
    "SnapshotFormat": "HDF5 BINARYPROTO",
    "SolverMode": "CPU GPU",
    "SolverType": "SGD NESTEROV ADAGRAD RMSPROP ADADELTA ADAM",
    "VarianceNorm": "FAN_IN FAN_OUT AVERAGE",
}

_PADDING_FIELDS = "pad_h 9 uint32, pad_w 10 uint32"
_AFFINE_FIELDS = "scale 2 float=1, shift 3 float"
_BROADCAST_FIELDS = "axis 1 int32=1, num_axes 2 int32=1, filler 3 FillerParameter"
_IMAGE_FIELDS = """source 1 string, scale 2 float=1, mean_file 3 string, crop_size 5 uint32,
    mirror 6 bool"""
_NVIDIA_FIELDS = "raw_data_type 10 int32, raw_data 12 bytes"  # from NVIDIA's fork

# The parameters of each layer type: the field name, its number in LayerParameter and in
# V1LayerParameter, and the message name without "Parameter"; then the message's fields.
_LAYER_PARAMETERS = {
    "transform 100 36 Transformation": """scale 1 float=1, mirror 2 bool, crop_size 3 uint32,
        mean_file 4 string, mean_value 5 float[], force_color 6 bool, force_gray 7 bool""",
    "loss 101 42 Loss": """ignore_label 1 int32, normalization 3 NormalizationMode=VALID,
        normalize 2 bool""",
    "accuracy 102 27 Accuracy": "top_k 1 uint32=1, axis 2 int32=1, ignore_label 3 int32",
    "argmax 103 23 ArgMax": "out_max_val 1 bool, top_k 2 uint32=1, axis 3 int32",
    "batch_norm 139 - BatchNorm": """use_global_stats 1 bool,
        moving_average_fraction 2 float=0.999, eps 3 float=1e-5""",
    "bias 141 - Bias": _BROADCAST_FIELDS,
    "concat 104 9 Concat": "axis 2 int32=1, concat_dim 1 uint32=1",
    "contrastive_loss 105 40 ContrastiveLoss": "margin 1 float=1, legacy_version 2 bool",
    "convolution 106 10 Convolution": f"""num_output 1 uint32, bias_term 2 bool=true,
        pad 3 uint32[], kernel_size 4 uint32[], stride 6 uint32[], dilation 18 uint32[],
        {_PADDING_FIELDS}, kernel_h 11 uint32, kernel_w 12 uint32, stride_h 13 uint32,
        stride_w 14 uint32, group 5 uint32=1, weight_filler 7 FillerParameter,
        bias_filler 8 FillerParameter, engine 15 Engine, axis 16 int32=1,
        force_nd_im2col 17 bool""",
    "crop 144 - Crop": "axis 1 int32=2, offset 2 uint32[]",
    "data 107 11 Data": f"""{_IMAGE_FIELDS}, batch_size 4 uint32, rand_skip 7 uint32, backend 8 DB,
        force_encoded_color 9 bool, prefetch 10 uint32=4""",
    "dropout 108 12 Dropout": "dropout_ratio 1 float=0.5",
    "dummy_data 109 26 DummyData": """data_filler 1 FillerParameter[], shape 6 BlobShape[],
        num 2 uint32[], channels 3 uint32[], height 4 uint32[], width 5 uint32[]""",
    "eltwise 110 24 Eltwise": """operation 1 EltwiseOp=SUM, coeff 2 float[],
        stable_prod_grad 3 bool=true""",
    "elu 140 - ELU": "alpha 1 float=1",
    "embed 137 - Embed": """num_output 1 uint32, input_dim 2 uint32, bias_term 3 bool=true,
        weight_filler 4 FillerParameter, bias_filler 5 FillerParameter""",
    "exp 111 41 Exp": f"base 1 float=-1, {_AFFINE_FIELDS}",
    "flatten 135 - Flatten": "axis 1 int32=1, end_axis 2 int32=-1",
    "hdf5_data 112 13 HDF5Data": "source 1 string, batch_size 2 uint32, shuffle 3 bool",
    "hdf5_output 113 14 HDF5Output": "file_name 1 string",
    "hinge_loss 114 29 HingeLoss": "norm 1 Norm",
    "image_data 115 15 ImageData": f"""{_IMAGE_FIELDS}, batch_size 4 uint32=1, rand_skip 7 uint32,
        shuffle 8 bool, new_height 9 uint32, new_width 10 uint32, is_color 11 bool=true,
        root_folder 12 string""",
    "infogain_loss 116 16 InfogainLoss": "source 1 string, axis 2 int32=1",
    "inner_product 117 17 InnerProduct": """num_output 1 uint32, bias_term 2 bool=true,
        weight_filler 3 FillerParameter, bias_filler 4 FillerParameter, axis 5 int32=1,
        transpose 6 bool""",
    "input 143 - Input": "shape 1 BlobShape[]",
    "log 134 - Log": f"base 1 float=-1, {_AFFINE_FIELDS}",
    "lrn 118 18 LRN": """local_size 1 uint32=5, alpha 2 float=1, beta 3 float=0.75,
        norm_region 4 NormRegion, k 5 float=1, engine 6 Engine""",
    "memory_data 119 22 MemoryData": """batch_size 1 uint32, channels 2 uint32, height 3 uint32,
        width 4 uint32""",
    "mvn 120 34 MVN": "normalize_variance 1 bool=true, across_channels 2 bool, eps 3 float=1e-9",
    "parameter 145 - Parameter": "shape 1 BlobShape",
    "pooling 121 19 Pooling": f"""pool 1 PoolMethod, pad 4 uint32, {_PADDING_FIELDS},
        kernel_size 2 uint32, kernel_h 5 uint32, kernel_w 6 uint32, stride 3 uint32=1,
        stride_h 7 uint32, stride_w 8 uint32, engine 11 Engine, global_pooling 12 bool""",
    "power 122 21 Power": f"power 1 float=1, {_AFFINE_FIELDS}",
    "prelu 131 - PReLU": "filler 1 FillerParameter, channel_shared 2 bool",
    "python 130 - Python": """module 1 string, layer 2 string, param_str 3 string,
        share_in_parallel 4 bool""",
    "recurrent 146 - Recurrent": """num_output 1 uint32, weight_filler 2 FillerParameter,
        bias_filler 3 FillerParameter, debug_info 4 bool, expose_hidden 5 bool""",
    "reduction 136 - Reduction": "operation 1 ReductionOp, axis 2 int32, coeff 3 float=1",
    "relu 123 30 ReLU": "negative_slope 1 float, engine 2 Engine",
    "reshape 133 - Reshape": "shape 1 BlobShape, axis 2 int32, num_axes 3 int32=-1",
    "scale 142 - Scale": f"{_BROADCAST_FIELDS}, bias_term 4 bool, bias_filler 5 FillerParameter",
    "sigmoid 124 38 Sigmoid": "engine 1 Engine",
    "slice 126 31 Slice": "axis 3 int32=1, slice_point 2 uint32[], slice_dim 1 uint32=1",
    "softmax 125 39 Softmax": "engine 1 Engine, axis 2 int32=1",
    "spp 132 - SPP": "pyramid_height 1 uint32, pool 2 PoolMethod, engine 6 Engine",
    "tanh 127 37 TanH": "engine 1 Engine",
    "threshold 128 25 Threshold": "threshold 1 float",
    "tile 138 - Tile": "axis 1 int32=1, tiles 2 int32",
    "window_data 129 20 WindowData": f"""{_IMAGE_FIELDS}, batch_size 4 uint32,
        fg_threshold 7 float=0.5, bg_threshold 8 float=0.5, fg_fraction 9 float=0.25,
        context_pad 10 uint32, crop_mode 11 string=warp, cache_images 12 bool,
        root_folder 13 string""",
}


def _format_parameter_fields(column: int) -> str:
    rows = (row for row in map(str.split, _LAYER_PARAMETERS) if row[column] != "-")
    return ",".join(f"{row[0]}_param {row[column]} {row[-1]}Parameter" for row in rows)


MESSAGES = {f"{row.split()[-1]}Parameter": fields for row, fields in _LAYER_PARAMETERS.items()} | {
    "BlobShape": "dim 1 int64[]",
    "BlobProto": f"""shape 7 BlobShape, data 5 float[], diff 6 float[], double_data 8 double[],
        double_diff 9 double[], num 1 int32, channels 2 int32, height 3 int32, width 4 int32,
        {_NVIDIA_FIELDS}""",
    "BlobProtoVector": "blobs 1 BlobProto[]",
    "Datum": """channels 1 int32, height 2 int32, width 3 int32, data 4 bytes, label 5 int32,
        float_data 6 float[], encoded 7 bool""",
    "FillerParameter": """type 1 string=constant, value 2 float, min 3 float, max 4 float=1,
        mean 5 float, std 6 float=1, sparse 7 int32=-1, variance_norm 8 VarianceNorm""",
    "NetParameter": """name 1 string, input 3 string[], input_shape 8 BlobShape[],
        input_dim 4 int32[], force_backward 5 bool, state 6 NetState, debug_info 7 bool,
        layer 100 LayerParameter[], layers 2 V1LayerParameter[]""",
    "NetState": "phase 1 Phase=TEST, level 2 int32, stage 3 string[]",
    "NetStateRule": """phase 1 Phase, min_level 2 int32, max_level 3 int32, stage 4 string[],
        not_stage 5 string[]""",
    "ParamSpec": """name 1 string, share_mode 2 DimCheckMode, lr_mult 3 float=1,
        decay_mult 4 float=1""",
    "LayerParameter": f"""name 1 string, type 2 string, bottom 3 string[], top 4 string[],
        phase 10 Phase, loss_weight 5 float[], param 6 ParamSpec[], blobs 7 BlobProto[],
        propagate_down 11 bool[], include 8 NetStateRule[], exclude 9 NetStateRule[],
        {_format_parameter_fields(1)}""",
    "V1LayerParameter": f"""name 4 string, type 5 LayerType, bottom 2 string[], top 3 string[],
        include 32 NetStateRule[], exclude 33 NetStateRule[], blobs 6 BlobProto[],
        param 1001 string[], blob_share_mode 1002 DimCheckMode[], blobs_lr 7 float[],
        weight_decay 8 float[], loss_weight 35 float[], layer 1 V0LayerParameter,
        {_format_parameter_fields(2)}""",
    "V0LayerParameter": """name 1 string, type 2 string, num_output 3 uint32, biasterm 4 bool=true,
        weight_filler 5 FillerParameter, bias_filler 6 FillerParameter, pad 7 uint32,
        kernelsize 8 uint32, group 9 uint32=1, stride 10 uint32=1, pool 11 PoolMethod,
        dropout_ratio 12 float=0.5, local_size 13 uint32=5, alpha 14 float=1, beta 15 float=0.75,
        k 22 float=1, source 16 string, scale 17 float=1, meanfile 18 string, batchsize 19 uint32,
        cropsize 20 uint32, mirror 21 bool, blobs 50 BlobProto[], blobs_lr 51 float[],
        weight_decay 52 float[], rand_skip 53 uint32, det_fg_threshold 54 float=0.5,
        det_bg_threshold 55 float=0.5, det_fg_fraction 56 float=0.25, det_context_pad 58 uint32,
        det_crop_mode 59 string=warp, new_num 60 int32, new_channels 61 int32, new_height 62 int32,
        new_width 63 int32, shuffle_images 64 bool, concat_dim 65 uint32=1,
        hdf5_output_param 1001 HDF5OutputParameter""",
    "SolverParameter": """net 24 string, net_param 25 NetParameter, train_net 1 string,
        test_net 2 string[], train_net_param 21 NetParameter, test_net_param 22 NetParameter[],
        train_state 26 NetState, test_state 27 NetState[], test_iter 3 int32[],
        test_interval 4 int32, test_compute_loss 19 bool, test_initialization 32 bool=true,
        base_lr 5 float, display 6 int32, average_loss 33 int32=1, max_iter 7 int32,
        iter_size 36 int32=1, lr_policy 8 string, gamma 9 float, power 10 float,
        momentum 11 float, weight_decay 12 float, regularization_type 29 string=L2,
        stepsize 13 int32, stepvalue 34 int32[], clip_gradients 35 float=-1, snapshot 14 int32,
        snapshot_prefix 15 string, snapshot_diff 16 bool,
        snapshot_format 37 SnapshotFormat=BINARYPROTO, solver_mode 17 SolverMode=GPU,
        device_id 18 int32, random_seed 20 int64=-1, type 40 string=SGD, delta 31 float=1e-8,
        momentum2 39 float=0.999, rms_decay 38 float=0.99, debug_info 23 bool,
        snapshot_after_train 28 bool=true, solver_type 30 SolverType,
        layer_wise_reduce 41 bool=true""",
    "SolverState": """iter 1 int32, learned_net 2 string, history 3 BlobProto[],
        current_step 4 int32""",
}


new_message = build_message_factory("caffe", MESSAGES, ENUMS, packed=("BlobShape", "BlobProto"))
TRAIN = 0
TEST = 1


def get_enum_name(message: Message, field: str) -> str:
    """Return the name of the value of the enum `field`."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return str(values[getattr(message, field)].name)
