// The canceller as a plug-in for libpipewire-module-echo-cancel. PipeWire's interfaces are C macros and inline
// functions, so this glue is C too.

#include <errno.h>
#include <stdio.h>

#include <adaline.h>
#include <spa/interfaces/audio/aec.h>
#include <spa/support/log.h>
#include <spa/support/plugin.h>
#include <spa/utils/names.h>
#include <spa/utils/string.h>

// Frames interleaved at a time.
enum { CHUNK_FRAMES = 256 };
// PipeWire's default quantum, which is also its minimum in a virtual machine.
enum { DEFAULT_QUANTUM = 1024, DEFAULT_GRAPH_RATE = 48000 };

struct plugin {
    struct spa_handle handle;
    struct spa_audio_aec aec;
    struct spa_log *log;
    AdalineSpeaker *speaker;
    AdalineMicrophone *microphone;
    uint32_t channels;
    uint32_t speaker_channels;
    char latency[32];
    float chunk[CHUNK_FRAMES * SPA_AUDIO_MAX_CHANNELS];
};

static int clear(struct spa_handle *handle) {
    struct plugin *plugin = (struct plugin *)handle;
    adaline_free_speaker(plugin->speaker);
    adaline_free_microphone(plugin->microphone);
    plugin->speaker = NULL;
    plugin->microphone = NULL;
    return 0;
}

// The module processes at most one block per graph cycle, and drops the rest of a longer quantum. `aec.latency` sets
// both its block size and its nodes' latency request. Without it, the block size is whatever quantum comes first.
static void set_block_size(struct plugin *plugin, uint32_t sample_rate) {
    const uint32_t block_frames = SPA_SCALE32_UP(DEFAULT_QUANTUM, sample_rate, DEFAULT_GRAPH_RATE);
    snprintf(plugin->latency, sizeof plugin->latency, "%u/%u", block_frames, sample_rate);
    plugin->aec.latency = plugin->latency;
}

// Leaves `value` unchanged if `key` is absent. Returns false if its text is not a number.
static bool parse_number(struct plugin *plugin, const struct spa_dict *args, const char *key, float *value) {
    const char *text = args ? spa_dict_lookup(args, key) : NULL;
    if (!text || spa_atof(text, value)) return true;
    spa_log_error(plugin->log, "%s must be a number, not %s", key, text);
    return false;
}

static int init(void *object, const struct spa_dict *args, const struct spa_audio_info_raw *info) {
    struct plugin *plugin = object;
    AdalineConfig config = adaline_config(info->rate);
    config.microphone_channels = plugin->channels = info->channels;
    config.speaker_channels = plugin->speaker_channels = SPA_MIN(info->channels, 2u);

    const char *mode = args ? spa_dict_lookup(args, "adaline.mode") : NULL;
    if (spa_streq(mode, "linear")) {
        config.mode = ADALINE_MODE_LINEAR;
    } else if (spa_streq(mode, "denoise")) {
        config.mode = ADALINE_MODE_DENOISE;
    } else if (mode && !spa_streq(mode, "suppress")) {
        spa_log_error(plugin->log, "adaline.mode must be suppress, denoise or linear, not %s", mode);
        return -EINVAL;
    }
    config.auto_gain = args && spa_atob(spa_dict_lookup(args, "adaline.auto_gain"));
    if (!parse_number(plugin, args, "adaline.max_attenuation_db", &config.max_attenuation_db) ||
        !parse_number(plugin, args, "adaline.target_level_dbfs", &config.target_level_dbfs))
        return -EINVAL;
    clear(&plugin->handle);
    if (adaline_new(&config, &plugin->speaker, &plugin->microphone) != ADALINE_RESULT_OK) {
        spa_log_error(plugin->log, "Adaline: %s", adaline_error_message());
        return -EINVAL;
    }
    set_block_size(plugin, info->rate);
    return 0;
}

static int run(void *object, const float *capture[], const float *render[], float *output[], uint32_t frame_count) {
    struct plugin *plugin = object;
    const uint32_t channels = plugin->channels;
    const uint32_t render_channels = plugin->speaker_channels;
    float *chunk = plugin->chunk;
    for (uint32_t start = 0; start < frame_count; start += CHUNK_FRAMES) {
        const uint32_t count = SPA_MIN(frame_count - start, (uint32_t)CHUNK_FRAMES);
        // Channels past the second are added to the first two in turn.
        memset(chunk, 0, count * render_channels * sizeof *chunk);
        for (uint32_t channel = 0; channel < channels; channel++)
            for (uint32_t i = 0; i < count; i++)
                chunk[i * render_channels + channel % render_channels] += render[channel][start + i];
        if (adaline_play_f32(plugin->speaker, chunk, count * render_channels) != ADALINE_RESULT_OK) return -EIO;

        for (uint32_t channel = 0; channel < channels; channel++)
            for (uint32_t i = 0; i < count; i++) chunk[i * channels + channel] = capture[channel][start + i];
        if (adaline_process_f32(plugin->microphone, chunk, chunk, count * channels) != ADALINE_RESULT_OK) return -EIO;
        for (uint32_t channel = 0; channel < channels; channel++)
            for (uint32_t i = 0; i < count; i++) output[channel][start + i] = chunk[i * channels + channel];
    }
    return 0;
}

// Version 0 has all that a canceller needs, and every later PipeWire accepts it.
static const struct spa_audio_aec_methods methods = {.version = 0, .init = init, .run = run};

static int get_interface(struct spa_handle *handle, const char *type, void **interface) {
    if (!spa_streq(type, SPA_TYPE_INTERFACE_AUDIO_AEC)) return -ENOENT;
    *interface = &((struct plugin *)handle)->aec;
    return 0;
}

static size_t get_size(const struct spa_handle_factory *factory, const struct spa_dict *params) {
    return sizeof(struct plugin);
}

static int init_handle(const struct spa_handle_factory *factory, struct spa_handle *handle, const struct spa_dict *info,
                       const struct spa_support *support, uint32_t support_count) {
    struct plugin *plugin = (struct plugin *)handle;
    handle->get_interface = get_interface;
    handle->clear = clear;
    plugin->aec = (struct spa_audio_aec){
        .iface = SPA_INTERFACE_INIT(SPA_TYPE_INTERFACE_AUDIO_AEC, SPA_VERSION_AUDIO_AEC, &methods, plugin),
        .name = "adaline",
    };
    plugin->log = spa_support_find(support, support_count, SPA_TYPE_INTERFACE_Log);
    plugin->speaker = NULL;
    plugin->microphone = NULL;
    return 0;
}

static int enum_interface_info(const struct spa_handle_factory *factory, const struct spa_interface_info **info,
                           uint32_t *index) {
    static const struct spa_interface_info aec_interface = {SPA_TYPE_INTERFACE_AUDIO_AEC};
    *info = &aec_interface;
    return (*index)++ == 0;
}

SPA_EXPORT int spa_handle_factory_enum(const struct spa_handle_factory **factory, uint32_t *index) {
    static const struct spa_handle_factory aec_factory = {
        .version = SPA_VERSION_HANDLE_FACTORY,
        .name = SPA_NAME_AEC,
        .get_size = get_size,
        .init = init_handle,
        .enum_interface_info = enum_interface_info,
    };
    *factory = &aec_factory;
    return (*index)++ == 0;
}
