/*
 * slide.h
 *		An aggregate over frames that move forward, at a constant cost for each row.
 *
 * Nothing is ever subtracted, so one huge value or NaN spoils only the frames that hold it.  A
 * frame is cut in two at "middle".  Each state before it has been merged with all that follow up
 * to there, and those after it are summed up in "back" as the frame's end passes them.  When the
 * frame's start passes the middle, the middle moves to the frame's end.
 */
#ifndef CED_SLIDE_H
#define CED_SLIDE_H

/* Each pointer is to one aggregate's state, and the next is "stride" bytes on. */
typedef struct CedSlide
{
	size_t stride;
	char *rows; /* a state for each row, which sliding changes */
	char *back; /* at first empty, and the next two 0 */
	uint32 middle;
	uint32 end;

	/* The frames to compute now */
	int count;
	const uint32 *starts;
	const uint32 *ends;
	char *frames;
} CedSlide;

#define CED_MAX_SLIDING_STATE 64

static pg_attribute_always_inline void
ced_slide(CedSlide *slide, size_t size, void (*merge)(void *state, const void *part))
{
	CedSlide s = *slide;
	int64 back[CED_MAX_SLIDING_STATE / sizeof(int64)];

	Assert(size <= sizeof(back));
	memcpy(back, s.back, size);
	for (int i = 0; i < s.count; i++, s.frames += s.stride)
	{
		uint32 start = s.starts[i];

		if (unlikely(start >= s.ends[i]))
		{
			memset(s.frames, 0, size);
			continue;
		}
		if (start > s.middle)
		{
			s.middle = s.end = Max(s.end, start);
			for (uint32 row = s.end - 1; row > start; row--)
				merge(s.rows + (row - 1) * s.stride, s.rows + row * s.stride);
			memset(back, 0, size);
		}
		for (; s.end < s.ends[i]; s.end++)
			merge(back, s.rows + s.end * s.stride);
		memcpy(s.frames, start < s.middle ? s.rows + start * s.stride : (char *) back, size);
		if (start < s.middle)
			merge(s.frames, back);
	}
	memcpy(s.back, back, size);
	slide->middle = s.middle;
	slide->end = s.end;
}

#endif
