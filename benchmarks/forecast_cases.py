"""The LSTM against PyTorch's, from the same weights. The answers compared are its outputs, or its gradient."""

from functools import partial

import numpy as np
import pandas as pd
from case import THREADS, Case, once

INPUTS, OUTPUTS = 8, 24


def _problem(rows, steps, units):
    from nearfield.forecast.network import Shape, initial_weights

    rng, shape = np.random.default_rng(0), Shape(INPUTS, units, 1, 0, OUTPUTS)
    weights = initial_weights(shape, rng)
    shape.split(weights)[-1][: units + 1, :OUTPUTS] = rng.normal(0, 0.1, (units + 1, OUTPUTS))
    return (
        shape,
        weights,
        rng.standard_normal((rows, steps, INPUTS), np.float32),
        rng.standard_normal((rows, OUTPUTS), np.float32),
    )


def _ours(is_training, shape, weights, X, Y):
    from nearfield.forecast.adam import Adam
    from nearfield.forecast.network import Batch, Network

    network, adam = once("model", lambda: (Network(shape, THREADS, THREADS).load(weights), Adam(weights)))
    batch = Batch(X, np.empty((len(X), 0), np.float32), Y, np.full(Y.shape, 1 / Y.size, np.float32))
    if not is_training:
        return network.predict(batch)
    gradient = network.load(adam.weights).gradient(batch)
    adam.step(gradient, 1e-3, 0.0, 0.9)
    return once("first gradient", lambda: shape.split(gradient)[0][: shape.units + INPUTS + 1].copy())


def _torch_model(shape, weights):
    import torch

    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    units, (layer, head) = shape.units, (torch.tensor(table) for table in shape.split(weights))
    lstm, linear = torch.nn.LSTM(INPUTS, units, batch_first=True), torch.nn.Linear(units, OUTPUTS)
    parts = layer[units : units + INPUTS].T, layer[:units].T, layer[units + INPUTS], torch.zeros(4 * units)
    parameters = [*lstm.parameters(), *linear.parameters()]
    for parameter, values in zip(parameters, [*parts, head[:units, :OUTPUTS].T, head[units, :OUTPUTS]], strict=True):
        parameter.data.copy_(values)
    return lstm, linear, parameters, torch.optim.Adam(parameters, fused=True)


def _torch(is_training, shape, weights, X, Y):
    import torch

    lstm, linear, parameters, adam = once("model", lambda: _torch_model(shape, weights))
    with torch.inference_mode(not is_training):
        outputs = linear(lstm(torch.from_numpy(X))[1][0][0])
    if not is_training:
        return outputs.numpy()
    adam.zero_grad()
    torch.nn.functional.l1_loss(outputs, torch.from_numpy(Y)).backward()
    parts = lstm.weight_hh_l0, lstm.weight_ih_l0, lstm.bias_ih_l0
    gradient = once("first gradient", lambda: np.vstack([part.grad.numpy().T for part in parts]))
    torch.nn.utils.clip_grad_norm_(parameters, 1.0)
    adam.step()
    return gradient


def _many_series():
    rng, hours = np.random.default_rng(0), pd.date_range("2024-01-01", periods=1000, freq="h")
    values = rng.uniform(10, 11, (10_000, 1000))
    values += np.sin(np.arange(1000) * np.pi / 12)
    columns = {"unique_id": np.arange(10_000).repeat(1000), "ds": np.tile(hours, 10_000), "y": values.ravel()}
    return (pd.DataFrame(columns, copy=False),)


def _fit(frame):
    from nearfield import LSTMForecaster

    LSTMForecaster(24).fit(frame).predict()


FEATURES = {
    "lstm": [
        Case(
            f"LSTM {'training step' if is_training else 'inference'}, batch {rows}, {steps} steps, {units} units",
            partial(_problem, rows, steps, units),
            {"nearfield": partial(_ours, is_training), "PyTorch": partial(_torch, is_training)},
            repeats=(2000 if is_training else 6000) // rows,
        )
        for is_training in (True, False)
        for rows in (32, 256)
        for steps in (48, 96)
        for units in (64, 128)
    ],
    "forecast-memory": [Case("Fit and forecast 10,000 series of 1,000", _many_series, {"nearfield": _fit})],
}
