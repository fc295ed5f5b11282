"""The whole detector in standard ONNX operators, so that other runtimes need none of our code.

Every shape is fixed. A call works on as many frames as its samples could complete, though it may have completed
fewer. The rest hold rubbish, which is harmless, as no step looks ahead and states advance by the real ones only.
"""
