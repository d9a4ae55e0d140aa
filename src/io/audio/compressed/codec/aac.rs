//! Configures rusty_aac. Symphonia's AAC decoder supports neither HE-AAC nor more than two channels.

use rusty_aac::{AacDecoder, AudioSpecificConfig};
use symphonia::core::codecs::audio::AudioCodecParameters;

const LOW_COMPLEXITY_OBJECT_TYPE: u8 = 2;

pub fn create_decoder(parameters: &AudioCodecParameters) -> Result<AacDecoder, String> {
    if let Some(configuration) = &parameters.extra_data {
        return AacDecoder::with_config_bytes(configuration).map_err(|error| error.to_string());
    }
    Ok(match (parameters.sample_rate, &parameters.channels) {
        // Old Matroska files declare only the rate and the channel count.
        (Some(sample_rate), Some(channels)) => AacDecoder::with_config(AudioSpecificConfig {
            object_type: LOW_COMPLEXITY_OBJECT_TYPE,
            sample_rate,
            channels: channels.count() as u16,
        }),
        // Each ADTS frame has its own configuration.
        _ => AacDecoder::new(),
    })
}
