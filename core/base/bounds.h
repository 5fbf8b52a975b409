/* The largest inputs that we take, well above real use. docs/formats.md lists them. */
#pragma once

#define MAX_LINE_BYTES (256u << 20) /* after decompression; also one sample's text */
#define MAX_NAME_BYTES (1u << 20)
#define MAX_STACK_DEPTH 1000000u
#define MAX_INLINED_FRAMES 1000u /* at one address */
/* The nodes of a call tree that is read from tables, where a few bytes can stand for many. */
#define MAX_EXPANDED_FRAMES 10000000u
#define MAX_XML_DEPTH 1000u
#define MAX_JSON_DEPTH 2048u
/* A format that has to be held in memory whole: JSON, pprof. */
#define MAX_DOCUMENT_BYTES (1u << 30)
/* Past the first size, such a file may be only so many times larger than it was compressed. */
#define ANY_DOCUMENT_BYTES (16u << 20)
#define MAX_DOCUMENT_GROWTH 1000u
