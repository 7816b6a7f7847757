// A SoapySDR driver, "test", that delivers noise and a carrier at 100.05 MHz in real time.
// Arguments: overflow_every=N loses every Nth read, and hang_after=S blocks for ever after S seconds.
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Formats.hpp>
#include <SoapySDR/Registry.hpp>
#include <algorithm>
#include <atomic>
#include <chrono>
#include <complex>
#include <random>
#include <thread>

using Names = std::vector<std::string>;
using Clock = std::chrono::steady_clock;

class TestRadio : public SoapySDR::Device {
    int overflow_every = 0, reads = 0;
    double hang_after = 1e9, rate = 1e6, gain = 0, phase = 0;
    std::atomic<double> frequency{100e6};
    std::string antenna = "A";
    long long sent = 0;
    Clock::time_point began;
    std::mt19937 random{1};
    std::normal_distribution<float> normal{0, 0.01f};

public:
    explicit TestRadio(const SoapySDR::Kwargs &args) {
        if (args.count("overflow_every")) overflow_every = std::stoi(args.at("overflow_every"));
        if (args.count("hang_after")) hang_after = std::stod(args.at("hang_after"));
    }
    size_t getNumChannels(const int direction) const override { return direction == SOAPY_SDR_RX; }
    Names getStreamFormats(const int, const size_t) const override { return {SOAPY_SDR_CF32}; }
    Names listAntennas(const int, const size_t) const override { return {"A", "B"}; }
    void setAntenna(const int, const size_t, const std::string &name) override { antenna = name; }
    std::string getAntenna(const int, const size_t) const override { return antenna; }
    void setGain(const int, const size_t, const double value) override { gain = value; }
    double getGain(const int, const size_t) const override { return gain; }
    SoapySDR::Range getGainRange(const int, const size_t) const override { return {0, 50}; }
    void setFrequency(const int, const size_t, const double value, const SoapySDR::Kwargs &) override { frequency = value; }
    double getFrequency(const int, const size_t) const override { return frequency; }
    void setSampleRate(const int, const size_t, const double value) override { rate = value; }
    double getSampleRate(const int, const size_t) const override { return rate; }
    SoapySDR::RangeList getSampleRateRange(const int, const size_t) const override { return {{1e5, 1e7}}; }
    bool hasHardwareTime(const std::string &) const override { return true; }
    long long getHardwareTime(const std::string &) const override { return std::llround(sent * 1e9 / rate); }

    SoapySDR::Stream *setupStream(const int, const std::string &, const std::vector<size_t> &, const SoapySDR::Kwargs &) override {
        return reinterpret_cast<SoapySDR::Stream *>(this);
    }
    int activateStream(SoapySDR::Stream *, const int, const long long, const size_t) override {
        began = Clock::now();
        return 0;
    }
    int deactivateStream(SoapySDR::Stream *, const int, const long long) override { return 0; }

    int readStream(SoapySDR::Stream *, void *const *buffers, const size_t wanted, int &flags, long long &time_ns, const long) override {
        const size_t count = std::min<size_t>(wanted, rate / 100);
        flags = SOAPY_SDR_HAS_TIME;
        time_ns = getHardwareTime("");
        sent += count;
        const double due = sent / rate < hang_after ? sent / rate : 1e6;
        std::this_thread::sleep_until(began + std::chrono::duration<double>(due));
        if (overflow_every && ++reads % overflow_every == 0) return SOAPY_SDR_OVERFLOW;
        const double offset = (100.05e6 - frequency) / rate;
        const float amplitude = std::abs(offset) < 0.5 && antenna == "A" ? 0.05f : 0.0f;
        const float scale = std::pow(10, (gain - 30) / 20);
        auto *out = static_cast<std::complex<float> *>(buffers[0]);
        for (size_t n = 0; n < count; n++) {
            phase = std::fmod(phase + 2 * M_PI * offset, 2 * M_PI);
            out[n] = scale * (std::complex<float>(normal(random), normal(random)) + std::polar<float>(amplitude, phase));
        }
        return count;
    }
};

static SoapySDR::Registry registry(
    "test",
    [](const SoapySDR::Kwargs &args) { return SoapySDR::KwargsList{args}; },
    [](const SoapySDR::Kwargs &args) -> SoapySDR::Device * { return new TestRadio(args); },
    SOAPY_SDR_ABI_VERSION);
