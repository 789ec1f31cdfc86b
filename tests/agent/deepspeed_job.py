"""DeepSpeed's engine, with known steps and trials."""

import os

import deepspeed
import torch
import torch.distributed as dist
from scenario import batch, expect, main, mlp

# Compiling it would take minutes.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def run_engines(stage):
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    config = {
        "train_micro_batch_size_per_gpu": 2,
        "gradient_accumulation_steps": 2,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 1000},
    }
    for _ in range(3):
        model = mlp()
        adam = torch.optim.Adam([{"params": model[0].parameters()}, {"params": model[2].parameters()}])
        engine, *_ = deepspeed.initialize(model=model, optimizer=adam, config=config)
        for _ in range(4):
            engine.backward(engine(batch()).sum())
            engine.step()


@expect(update=6, trials=3)
def without_zero():
    run_engines(0)


@expect(update=6, trials=3)
def zero_stage_2():
    run_engines(2)


@expect(update=6, trials=3)
def zero_stage_3():
    run_engines(3)


if __name__ == "__main__":
    main()
