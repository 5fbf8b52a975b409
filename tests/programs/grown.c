/* Waits in a frame that has grown at run time, over whatever the loader left on the stack. */
#include <unistd.h>

int main(int argc, char **argv)
{
	(void)argv;
	char room[argc * 200];
	usleep(100000);
	return read(0, room, sizeof room) > 0;
}
