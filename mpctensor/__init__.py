"""NumPy-style tensors, secret-shared across three parties."""

from mpctensor import optim, testing
from mpctensor.autodiff import custom_gradient, grad, stop_gradient, value_and_grad
from mpctensor.client.connection import connect
from mpctensor.client.local import local
from mpctensor.client.plaintext import plaintext
from mpctensor.client.profile import profile
from mpctensor.errors import AccessError, DomainError, PartyError, RangeError
from mpctensor.onnx import load_onnx
from mpctensor.ops import methods as _methods
from mpctensor.ops.conversion import convert_to_rtttensor, public
from mpctensor.ops.rtt.arithmetic import (
    rtt_abs,
    rtt_add,
    rtt_all,
    rtt_any,
    rtt_arg_max,
    rtt_atan2,
    rtt_batch_dot,
    rtt_cast,
    rtt_clip_by_value,
    rtt_cos,
    rtt_cumsum,
    rtt_div,
    rtt_einsum,
    rtt_elu,
    rtt_equal,
    rtt_erf,
    rtt_exp,
    rtt_floor,
    rtt_floordiv,
    rtt_gelu,
    rtt_greater,
    rtt_greaterequal,
    rtt_l2_loss,
    rtt_less,
    rtt_lessequal,
    rtt_log,
    rtt_log1p,
    rtt_logical_and,
    rtt_logical_not,
    rtt_logical_or,
    rtt_logical_xor,
    rtt_matmul,
    rtt_matrix_inverse,
    rtt_max,
    rtt_maximum,
    rtt_mean,
    rtt_min,
    rtt_minimum,
    rtt_mul,
    rtt_neg,
    rtt_norm,
    rtt_notequal,
    rtt_pow,
    rtt_realdiv,
    rtt_reciprocal,
    rtt_reciprocaldiv,
    rtt_relu,
    rtt_rsqrt,
    rtt_selu,
    rtt_sigmoid,
    rtt_sign,
    rtt_sin,
    rtt_softplus,
    rtt_sqrt,
    rtt_square,
    rtt_squared_difference,
    rtt_step,
    rtt_sub,
    rtt_sum,
    rtt_tanh,
    rtt_truediv,
    rtt_where,
)
from mpctensor.ops.rtt.layers import (
    rtt_avg_pool,
    rtt_bias_add,
    rtt_categorical_crossentropy,
    rtt_conv2d,
    rtt_depthwise_conv2d,
    rtt_fused_batch_norm,
    rtt_layer_norm,
    rtt_local_response_normalization,
    rtt_log_softmax,
    rtt_max_pool,
    rtt_resize_bilinear,
    rtt_sigmoid_cross_entropy_with_logits,
    rtt_softmax,
)
from mpctensor.ops.rtt.layout import (
    rtt_argsort,
    rtt_concat,
    rtt_expand_dims,
    rtt_gather,
    rtt_gather_nd,
    rtt_one_hot,
    rtt_ones,
    rtt_pad,
    rtt_reshape,
    rtt_reverse,
    rtt_shuffle,
    rtt_sort,
    rtt_sort_by,
    rtt_split,
    rtt_squeeze,
    rtt_stack,
    rtt_strided_slice,
    rtt_tile,
    rtt_time_expand,
    rtt_top_k,
    rtt_transpose,
    rtt_unsorted_segment_sum,
    rtt_zeros,
)
from mpctensor.ops.running import evaluate, reveal
from mpctensor.owners import tables
from mpctensor.owners.jobs import approve_job, joint_job, review_job, run_job
from mpctensor.owners.serving import publish_model, run_model
from mpctensor.owners.storage import delete, load, store
from mpctensor.tensor import RttTensor
from mpctensor.testing import compare
