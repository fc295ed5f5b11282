import pytest
import torch


@pytest.fixture(scope="session")
def whisper_folder(tmp_path_factory):
    """A Whisper with small random weights, as `transformers` saves it."""
    import transformers

    torch.manual_seed(0)
    sizes = {"d_model": 32, "encoder_attention_heads": 2, "encoder_ffn_dim": 64, "encoder_layers": 2}
    decoder = {"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 8}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    config = transformers.WhisperConfig(**sizes, **decoder, **tokens, vocab_size=8, max_source_positions=400)
    model = transformers.WhisperForConditionalGeneration(config)
    for name, parameter in model.model.encoder.named_parameters():
        if "positions" not in name:
            parameter.data += 0.08 * torch.randn_like(parameter)
    folder = tmp_path_factory.mktemp("whisper")
    model.save_pretrained(folder)
    return folder
