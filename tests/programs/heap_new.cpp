// Keeps 3 MiB through new[], and 2 MiB through an over-aligned new.
struct alignas(256) Page {
	char bytes[2 << 20];
};

static void *volatile kept;

__attribute__((noinline)) static void keep_array()
{
	kept = new char[3 << 20];
}

__attribute__((noinline)) static void keep_aligned()
{
	kept = new Page;
}

int main()
{
	keep_array();
	delete[] static_cast<char *>(kept);
	keep_array();
	keep_aligned();
}
