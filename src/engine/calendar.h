/*
 * calendar.h
 *		Operations on times.
 */
#ifndef CED_CALENDAR_H
#define CED_CALENDAR_H

#include "engine/computed.h"

extern const CedOperation ced_shift_operation;
extern const CedOperation ced_window_operation;
extern const CedOperation ced_field_operation;

#endif
