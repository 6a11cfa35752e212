/* The firmware's output: one JSON object per line. docs/camera.md lists the keys. */
#pragma once

#include "frame_result.h"

void print_ready(void);
void print_host_claim(void);
void print_result(uint32_t frame_index, uint32_t dropped_count, const frame_result *result);
void print_enrolment(uint32_t entry);
void print_enrolment_failure(const char *reason);
