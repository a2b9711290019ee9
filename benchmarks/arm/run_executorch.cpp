// MODEL WIDTH HEIGHT: photos' bytes on stdin, every output as float32 on stdout. The frame's width is left unknown.
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <unistd.h>

#include <cstdio>

// The wheel has this library, but not its header.
namespace executorch::extension::threadpool {
struct ThreadPool {
    bool _unsafe_reset_threadpool(uint32_t);
};
ThreadPool* get_threadpool();
}

using namespace executorch::extension;

int main(int, char** argv) {
    threadpool::get_threadpool()->_unsafe_reset_threadpool(1);
    Module model(argv[1]);
    int width = atoi(argv[2]), height = atoi(argv[3]);
    std::vector<uint8_t> pixels(width * height * 3);
    float unknown = 0;
    auto image = from_blob(pixels.data(), {1, height, width, 3}, executorch::aten::ScalarType::Byte);
    auto frame_width = from_blob(&unknown, {1});
    std::vector<executorch::runtime::EValue> inputs{image, frame_width};
    inputs.resize(model.method_meta("forward")->num_inputs());
    while (fread(pixels.data(), pixels.size(), 1, stdin)) {
        getppid();  // count.c counts from one of these to the next
        auto outputs = model.forward(inputs);
        getppid();
        if (!outputs.ok()) return 1;
        for (auto& output : *outputs) fwrite(output.toTensor().const_data_ptr(), output.toTensor().nbytes(), 1, stdout);
    }
}
