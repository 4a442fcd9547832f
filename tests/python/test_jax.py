"""JAX's arrays on the CPU, with the real JAX."""

import pytest
from conftest import CACHE, need, python


@pytest.mark.heavy
def test_arrays_keep_their_type_values_and_sharing():
    code = """
    import jax, jax.numpy as jnp, numpy as np, runner
    actor = ak.spawn("cpu").start(runner.Runner)[0]
    echo = lambda value: actor.echo(value).result()
    for dtype in ["bool", "int8", "uint32", "float32", "complex64", "bfloat16", "float8_e4m3fn"]:
        for shape in [(), (0, 3), (5, 4), (400, 400)]:
            values = np.random.default_rng(1).integers(0, 9, shape).astype(jnp.dtype(dtype))
            whole = jax.device_put(values)
            for array in [whole, ak.share(whole)]:
                back = echo({"deep": [array]})["deep"][0]
                assert isinstance(back, jax.Array) and (back.dtype, back.shape) == (dtype, shape)
                assert np.asarray(back).tobytes() == values.tobytes()
                is_shared = array is not whole and array.size > 0
                route = ak.transfer_of(back).route
                assert route == ("shared" if is_shared else "copied"), (dtype, shape)
                if is_shared:
                    assert back.unsafe_buffer_pointer() == array.unsafe_buffer_pointer()
    assert ak.transfer_of(jnp.ones(3)) is None

    # A receiver may donate it, and must not overwrite what the others read.
    shared = ak.share({"weights": jnp.ones(100_000)})["weights"]
    double = lambda it: jax.jit(lambda x: 2 * x, donate_argnums=0)(it)
    assert (actor.run(double, shared).result().min(), shared.max()) == (2, 1)
    assert ak.share(shared) is shared and ak.open(ak.export(shared)).sum() == 100_000

    key, weak, four = jax.random.key(7), jnp.asarray(2.0), jnp.arange(4)
    assert jax.random.uniform(echo(key)) == jax.random.uniform(key) and echo(weak).weak_type
    mesh = jax.sharding.Mesh(jax.devices(), "x")
    split = jax.device_put(four, jax.NamedSharding(mesh, jax.P("x")))
    assert len(split.devices()) == 2 and echo(split).tolist() == [0, 1, 2, 3]

    jax.config.update("jax_enable_x64", True)
    print(actor.echo(jnp.ones(2, "float64")).exception())
    """
    variables = {"PYTHONPATH": str(need(CACHE / "jax")), "JAX_NUM_CPU_DEVICES": "2"}
    assert "would narrow this array of float64" in python(code, JAX_PLATFORMS="cpu", **variables)
