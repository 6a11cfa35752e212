/* The camera's firmware: finds each frame's objects, reports them and shows them. */
#include "enrolment.h"
#include "fault.h"
#include "gallery.h"
#include "interrupts.h"
#include "overlay.h"
#include "report.h"
#include "sensor.h"

enum { LED_HEARTBEAT = 1, LED_RECOGNISED = 2, LED_ENROLLING = 4, LED_HOST = 8, LED_UNDERFLOW = 16 };

#define FRAME_TIMEOUT_CYCLES MILLISECONDS(1000)
/* Enrolment pauses between these times after a frame, so that it does not delay the next one. */
#define PAUSE_START_CYCLES MILLISECONDS(28)
#define PAUSE_END_CYCLES MILLISECONDS(40)
/* Enrolment has this time after each frame, so that it ends even if the detector leaves none. */
#define MIN_ENROLMENT_CYCLES MILLISECONDS(4)

static frame_result result;
static uint32_t shown_buffer_mask;
static uint32_t previous_frames;
static uint32_t frame_count;
static uint32_t skipped_count;
static uint32_t held_frame_count;
static bool is_recognised;
static bool is_stopped;

/* Locks the recogniser. If a host has claimed it, reports that once and returns false. */
static bool try_to_lock(void) {
    if (!is_stopped && !lock_recogniser()) {
        is_stopped = true;
        print_host_claim();
    }
    return !is_stopped;
}

static void start_sensor(void) {
    IO_CONTROL &= ~IO_CONTROL_CAPTURE_MASK;
    while (!configure_sensor()) report_fault(FAULT_NO_SENSOR);
    IO_CONTROL |= IO_CONTROL_CAPTURE_MASK;
    last_frame_time = IO_TIMER;
}

static void check_button(uint32_t buffer_index, uint32_t new_count) {
    const uint32_t required_count = SETTINGS->hold_frame_count;
    const bool was_held = held_frame_count >= required_count;
    held_frame_count = IO_STATUS & IO_STATUS_BUTTON_MASK ? held_frame_count + new_count : 0;
    if (!was_held && held_frame_count >= required_count && !is_enrolling()) {
        start_enrolment(buffer_index, result.recognition.kind);
    }
}

/* Protects the last stored frame, and the one that is shown, from the capture until the next call.
 * Returns the value of IO_FRAMES that announces the former. */
static uint32_t reserve_last_frame(void) {
    uint32_t frames;
    do {
        frames = IO_FRAMES;
        IO_RESERVED_BUFFERS = shown_buffer_mask | 1u << GET_FIELD(frames, IO_FRAMES_BUFFER);
    } while (IO_FRAMES != frames);
    return frames;
}

static void show_buffer(uint32_t buffer_index, bool has_overlay) {
    shown_buffer_mask = 1u << buffer_index;
    IO_DISPLAY = buffer_index << IO_DISPLAY_BUFFER_LSB | IO_DISPLAY_ENABLE_MASK |
                 (has_overlay ? IO_DISPLAY_OVERLAY_MASK : 0);
}

static void run_recogniser(uint32_t buffer_index) {
    load_scaled_frame(get_buffer_part(buffer_index, LUMA_OFFSET),
                      get_buffer_part(buffer_index, CHROMA_OFFSET));
    check_status(striate_recognise(&recogniser_bus, &gallery, &result.recognition));
    striate_read_mask(&recogniser_bus, result.mask.rows[1], MASK_ROW_COUNT);
}

static void run_detector(uint32_t buffer_index) {
    const detector_gallery *templates = (const detector_gallery *)SETTINGS->detector_gallery;
    const uint32_t *half_frame = get_buffer_part(buffer_index, HALF_OFFSET);
    const uint32_t start_time = IO_TIMER;
    result.object_count = detect_objects(templates, half_frame, result.objects);
    result.detection_cycles = IO_TIMER - start_time;
}

static void process_frame(uint32_t frames) {
    const uint32_t buffer_index = GET_FIELD(frames, IO_FRAMES_BUFFER);
    const uint32_t new_count = count_frames_between(previous_frames, frames);
    if (!new_count) return; /* The frame was processed before its interrupt was handled. */
    previous_frames = frames;
    frame_count += new_count;
    skipped_count += new_count - 1;
    is_recognised = false;
    if (!try_to_lock()) {
        show_buffer(buffer_index, false);
        return;
    }
    run_recogniser(buffer_index);
    unlock_recogniser();
    if (is_detector_enabled()) run_detector(buffer_index);
    print_result(frame_count - 1, skipped_count + IO_BAD_FRAMES, &result);
    draw_overlay(buffer_index, &result);
    show_buffer(buffer_index, true);
    is_recognised = result.recognition.is_accepted ||
                    (result.object_count && result.objects[0].template_index != NO_TEMPLATE);
    check_button(buffer_index, new_count);
}

static void continue_enrolment_for(uint32_t cycles) {
    const uint32_t start_time = IO_TIMER;
    while (is_enrolling() && !has_elapsed(start_time, cycles)) continue_enrolment();
}

static bool is_frame_due(uint32_t idle_cycles) {
    return idle_cycles > PAUSE_START_CYCLES && idle_cycles < PAUSE_END_CYCLES;
}

static void update_leds(void) {
    IO_LEDS = (tick_count % 2 ? LED_HEARTBEAT : 0) | (is_recognised ? LED_RECOGNISED : 0) |
              (is_enrolling() ? LED_ENROLLING : 0) | (is_stopped ? LED_HOST : 0) |
              (IO_EVENTS & IO_EVENTS_UNDERFLOW_MASK ? LED_UNDERFLOW : 0);
}

void run_program(void) {
    enable_interrupts();
    if (try_to_lock()) {
        const uint32_t *writes = (const uint32_t *)SETTINGS->recogniser_writes;
        check_status(striate_initialise(&recogniser_bus, writes));
        load_gallery();
        unlock_recogniser();
    }
    start_sensor();
    print_ready();
    for (;;) {
        const uint32_t frame_time = last_frame_time; /* It must be read before the timer. */
        const uint32_t idle_cycles = IO_TIMER - frame_time;
        if (is_frame_pending) {
            is_frame_pending = false;
            process_frame(reserve_last_frame());
            continue_enrolment_for(MIN_ENROLMENT_CYCLES);
        } else if (is_enrolling()) {
            if (!is_frame_due(idle_cycles)) continue_enrolment();
        } else if (idle_cycles > FRAME_TIMEOUT_CYCLES) {
            IO_DISPLAY = 0;
            is_recognised = false;
            report_fault(FAULT_NO_FRAMES);
            start_sensor();
        }
        update_leds();
    }
}
